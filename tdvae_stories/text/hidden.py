"""Hide parts of a file's text without moving any offset. The normaliser drops the characters that stand in for them."""

import re

HIDDEN = "\0"
"""The placeholder for text that is not story, such as a comment."""

HIDDEN_MARK = "\x03"
"""The placeholder for markup around words, such as a link's brackets. Spans include it, as they do emphasis."""


def hide(match: re.Match[str]) -> str:
    return HIDDEN * len(match[0])


def with_plain_line_ends(text: str) -> str:
    """Return a text of the same length in which every line ends in "\\n", and any byte-order mark is hidden."""
    return text.replace("\ufeff", HIDDEN).replace("\r\n", HIDDEN + "\n").replace("\r", "\n")
