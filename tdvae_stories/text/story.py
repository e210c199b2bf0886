"""What a reader yields."""

from collections.abc import Callable
from dataclasses import dataclass, field

Span = tuple[int, int]
"""The start and end of a slice."""


class _LazySpans:
    """A field that takes spans or a function that finds them. Training never reads them, and so never pays."""

    def __get__(self, story: "Story", owner: type | None = None) -> list[Span]:
        if story is None:
            return self
        if callable(spans := vars(story)["spans"]):
            spans = vars(story)["spans"] = spans()
        return spans

    def __set__(self, story: "Story", spans: list[Span] | Callable[[], list[Span]]) -> None:
        vars(story)["spans"] = [] if spans is self else spans


@dataclass(frozen=True)
class Story:
    """Normalised sentences, and the prompt they answer where the corpus has one.

    Only those two are compared. The other fields are filled where the story came as running text.
    """

    sentences: list[str]
    prompt: str | None = None
    paragraph_starts: list[int] = field(default_factory=list, compare=False, repr=False)
    """Indices of the sentences that open a paragraph."""
    text: str = field(default="", compare=False, repr=False)
    """The text as it was given, before normalising."""
    spans: _LazySpans = field(default=_LazySpans(), compare=False, repr=False)
    """A list of each sentence's (start, end) in `text`, in order and not overlapping."""
    scene_starts: list[int] = field(default_factory=list, compare=False, repr=False)
    """Indices of the sentences that follow a scene break or a heading. Headings are not among them."""
    headings: list[int] = field(default_factory=list, compare=False, repr=False)
    """Indices of the sentences that are headings."""
