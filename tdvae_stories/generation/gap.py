"""The place in a story that the search fills."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Gap:
    """`length` sentences are wanted between `before` and `after`. Continuing a story is a gap with nothing after it."""

    before: list[str]
    length: int
    after: list[str] = field(default_factory=list)
    premise: list[str] = field(default_factory=list)
    """What the story is about. It is no part of the text."""
    flashback: bool = False
    """The gap's first sentence goes back to an earlier time."""
