"""A place to write in, with all that is asked of the new sentences."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from tdvae_stories.generation.filters import closed
from tdvae_stories.text import Story
from tdvae_stories.text.cursor import Cursor


@dataclass(frozen=True)
class Revision:
    """A sentence to say again, without its fault."""

    sentence: str
    fault: str = ""
    """What is wrong with it, in plain words, if that is known."""
    edits: list[str] = field(default_factory=list)
    """Small changes of it, which compete with the writer's candidates."""


@dataclass(frozen=True)
class Gap:
    """A place for `length` sentences between `before` and `after`. To continue a story, `after` is empty."""

    before: list[str]
    length: int
    after: list[str] = field(default_factory=list)
    premise: list[str] = field(default_factory=list)
    """What the story is about. It is no part of the text."""
    flashback: bool = False
    """Whether the gap goes back to an earlier time."""
    outline: list[str] = field(default_factory=list)
    """What must happen, in order."""
    unfinished: str = ""
    """The start of the first sentence, which the draft has already."""
    revision: Revision | None = None
    plan: Any = field(default=None, repr=False, compare=False)
    """The vectors [length, E] that the sentences should stay near."""
    draft: Cursor | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if len(self.outline) > self.length:
            raise ValueError(
                f"the outline has {len(self.outline)} beats, so it needs as many sentences, not {self.length}"
            )

    @classmethod
    def at(cls, cursor: Cursor, length: int, **wishes: Any) -> Self:
        whole = cursor.before.sentences[: -1 if cursor.unfinished else None]
        gap = cls(whole, length, cursor.following, unfinished=cursor.unfinished, draft=cursor, **wishes)
        return gap.without_unfinished() if gap.flashback else gap

    @property
    def resumes_scene(self) -> bool:
        """Whether its last sentence comes back from a flashback, which it does if there is one to spare."""
        return self.flashback and bool(self.before) and self.length > max(1, len(self.outline))

    @property
    def cursor(self) -> Cursor:
        return self.draft or Cursor(Story(self.before[-3:]), Story(self.after), is_running_text=False)

    def without_unfinished(self) -> Self:
        """Close the draft's unfinished sentence as it stands."""
        return replace(self, before=[*self.before, closed(self.unfinished)], unfinished="") if self.unfinished else self
