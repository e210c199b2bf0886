"""Follow quoted speech through normalised sentences, and mend the quotes of one that is added to them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

_MAY_OPEN = r"(?<![^\s(\[—–-])"
_DOUBLE = re.compile(rf"""(?P<opens>{_MAY_OPEN}"(?=[\w.'(¿¡])|« ?)|(?<=\S)"(?!\w)| ?»""")
# An apostrophe looks the same, so a single quote opens only before a capital, and closes only after punctuation.
_SINGLE = re.compile(rf"{_MAY_OPEN}'(?=[A-Z])|(?<=, )'(?=\w)")
_EITHER = re.compile(rf"{_DOUBLE.pattern.replace('« ?)', f'« ?|{_SINGLE.pattern})')}|(?<=[,.!?—–-])'(?!\w)")


@dataclass(frozen=True)
class Speech:
    """Whether a place in a text is inside quoted speech."""

    is_open: bool = False
    uses_single_quotes: bool = False

    @classmethod
    def style_of(cls, text: str) -> Self:
        """Return the state at the start of a normalised text."""
        return cls(False, len(_SINGLE.findall(text)) > sum(bool(mark["opens"]) for mark in _DOUBLE.finditer(text)))

    @property
    def marks(self) -> re.Pattern[str]:
        """A pattern for the marks around speech. The group `opens` is set for one that opens it."""
        return _EITHER if self.uses_single_quotes else _DOUBLE

    def after(self, sentences: Iterable[str]) -> Self:
        marks = list(self.marks.finditer(" ".join(sentences)))
        return type(self)(bool(marks[-1]["opens"]), self.uses_single_quotes) if marks else self

    def closes_first(self, sentences: Iterable[str]) -> bool:
        """Return whether a text starts inside a speech."""
        first = self.marks.search(" ".join(sentences))
        return first is not None and not first["opens"]

    def mended(self, sentence: str, ends_open: bool | None = None) -> str | None:
        """Return the sentence with quotes that fit this place, or None if adding or dropping one cannot do that.

        Unless it is None, `ends_open` says whether a speech must be open afterwards.
        """
        mark = "'" if self.uses_single_quotes else '"'
        if self.is_open and (first := self.marks.match(sentence)) and first["opens"]:
            sentence = sentence[first.end() :]
        elif not self.is_open and self.closes_first([sentence]):
            sentence = mark + sentence
        is_open = self.is_open
        marks = list(self.marks.finditer(sentence))
        for found in marks:
            if bool(found["opens"]) == is_open:
                return None
            is_open = not is_open
        if ends_open is None or is_open == ends_open:
            return sentence
        if is_open:
            return sentence + mark
        return sentence[: marks[-1].start()] if marks and marks[-1].end() == len(sentence) else None
