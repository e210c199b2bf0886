"""Define the `Story` that every reader yields."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from tdvae_stories.text.chapters import find_chapters

Span = tuple[int, int]
"""The start and end of a slice."""


class _LazySpans:
    """A field that takes spans, or a function that finds them on first use, so that training never pays for them."""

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
    """A story is its normalised sentences, and the prompt they answer where the corpus has one.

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
    files: list[tuple[str, int]] = field(default_factory=list, compare=False, repr=False)
    """From `read_draft`: each file's name within the draft, and the offset in `text` at which it starts."""

    @cached_property
    def chapters(self) -> list[tuple[str, int]]:
        """Each chapter's title and the index of its first sentence, which is its heading if it has one."""
        headings = {index: self.text[slice(*self.spans[index])] for index in self.headings}
        files = {bisect_left(self.spans, (start, 0)): name for name, start in self.files if len(self.files) > 1}
        return find_chapters(self.sentences, headings, files)

    def locate(self, offset: int) -> tuple[str | None, int, int]:
        """Return the file, line and column of an offset in `text`. They count from 1, and a string has no file."""
        if not 0 <= offset <= len(self.text):
            raise ValueError(f"offset {offset} is outside the text, which has {len(self.text)} characters")
        file = bisect_right(self.files, offset, key=lambda file: file[1])
        name, file_start = self.files[file - 1] if file else (None, 0)
        line = bisect_right(self._line_starts, offset)
        first_line = bisect_right(self._line_starts, file_start)
        start = self._line_starts[line - 1]
        if self.text.startswith("\ufeff", start, offset):  # editors do not count a byte-order mark
            start += 1
        return name, line - first_line + 1, offset - start + 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(end.end() for end in re.finditer(r"\r\n?|\n", self.text))]


Numbered = tuple[int | None, Story]
"""A story's line, row or item number in its file (from 1), and the story. The number is None for a whole file."""
