"""Rewrite a string rule by rule, optionally tracing where each character came from."""

import re
import unicodedata
from array import array
from collections.abc import Callable

Replacement = str | Callable[[re.Match[str]], str]
"""Literal text with at most one `\\1`, or a function of the match."""


class Rewriter:
    """A string that rules change one after another."""

    def __init__(self, text: str) -> None:
        self.text = text

    def sub(self, pattern: re.Pattern[str], replacement: Replacement) -> None:
        self.text = pattern.sub(replacement, self.text)

    def compose_accents(self) -> None:
        self.text = unicodedata.normalize("NFC", self.text)


class TracingRewriter(Rewriter):
    """A slower `Rewriter`, in which `text[i]` came from `starts[i]:ends[i]` of the original string."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.starts = array("q", range(len(text)))
        self.ends = array("q", range(1, len(text) + 1))

    def sub(self, pattern: re.Pattern[str], replacement: Replacement) -> None:
        starts = array("q")
        ends = array("q")
        done = 0

        def copy(start: int, end: int) -> None:
            starts.extend(self.starts[start:end])
            ends.extend(self.ends[start:end])

        def insert(text: str, match: re.Match[str]) -> None:
            starts.extend([self.starts[match.start()]] * len(text))
            ends.extend([self.ends[match.end() - 1]] * len(text))

        def trace(match: re.Match[str]) -> str:
            nonlocal done
            copy(done, match.start())
            done = match.end()
            if callable(replacement):
                new = replacement(match)
                insert(new, match)
                return new
            before, keeps, after = replacement.partition(r"\1")
            kept = match[1] if keeps else ""
            insert(before, match)
            if kept:
                copy(*match.span(1))
                # The kept text takes in the marks around it, so that a slice holds all of a link or none of it.
                starts[-len(kept)] = self.starts[match.start()]
                ends[-1] = self.ends[match.end() - 1]
            insert(after, match)
            return before + kept + after

        self.text = pattern.sub(trace, self.text)
        if done:
            copy(done, len(self.starts))
            self.starts = starts
            self.ends = ends

    def compose_accents(self) -> None:
        if not unicodedata.is_normalized("NFC", self.text):
            # Letter by letter, each with the accents or Hangul jamo that follow it.
            marks = "".join(c for c in set(self.text) if unicodedata.category(c)[0] == "M" or "\u1160" <= c <= "\u11ff")
            letter = re.compile(rf"(?s:.)[\u0300{marks}]+|[^\x00-\x7f]")
            self.sub(letter, lambda match: unicodedata.normalize("NFC", match[0]))
