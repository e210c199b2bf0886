"""Undo Penn Treebank tokenisation, as in WritingPrompts and the Children's Book Test. Ordinary prose is left alone."""

import re

from tdvae_stories.text.rewriter import Rewriter

_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_BRACKET = re.compile("|".join(_BRACKETS))

_SPLIT_WORDS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"(?<=\w) ’ (?=(?:s|t|d|m|re|ve|ll|am|all|clock|mon)\b)", "'"),
        (r"\b(o) ’ (?=\w)", r"\1'"),
        (r"(?<=\w) (?=n['’]t\b)", ""),
        (r"(?<=[\w.]) (?=['’](?:s|d|m|re|ve|ll)(?![\w'’-]))", ""),
        (r"\b(gon|wan) (na)\b", r"\1\2"),
        (r"\b(got) (ta)\b", r"\1\2"),
        (r"\b(gim|lem) (me)\b", r"\1\2"),
        (r"(?<!\w)(['’]t) (is|was)\b", r"\1\2"),
    ]
]
_MAY_HAVE_SPLIT_WORDS = re.compile(r" (?:n?['’]|[nt]a\b|(?<=m )me\b|(?<=['’]t )[iw])", re.IGNORECASE)
_SPACING = re.compile(
    r" (?:(?=[,;:.!?]+(?:[ \"'”’)\]]|$))"  # not before ".45" or a face such as ":D"
    r"|(?=[)\]”])|(?<=[(\[“‘] )|(?=’(?!\w))|(?<=\$ )(?=\d)|(?<=\d )(?=%))"
)
_DOUBLE_QUOTE = re.compile(r"``|''|[“”\"]")
_SINGLE_QUOTE = re.compile(r"`|(?<!\S)'|'(?!\w)")


def restore_brackets(rewriter: Rewriter) -> None:
    rewriter.sub(_BRACKET, lambda match: _BRACKETS[match[0]])


def detokenise(paragraph: str) -> str:
    """Rejoin a paragraph whose white space is already single spaces. Only spaces and quotes change."""
    if _MAY_HAVE_SPLIT_WORDS.search(paragraph):  # most text has none, and is spared the rules
        for pattern, replacement in _SPLIT_WORDS:
            paragraph = pattern.sub(replacement, paragraph)
    return _SPACING.sub("", _direct_single_quotes(_direct_double_quotes(paragraph)))


def _direct_double_quotes(text: str) -> str:
    """`` opens. The tokeniser wrote '' for some opening quotes too, so that and a lone " go by their neighbours."""
    is_open = False

    def direct(match: re.Match[str]) -> str:
        nonlocal is_open
        before = text[match.start() - 1 : match.start()].strip()
        after = text[match.end() : match.end() + 1].strip()
        if match[0] == '"' and (before or after):
            is_open = after.isalnum() or not before
            return match[0]
        if match[0] in ("''", '"'):
            following = _DOUBLE_QUOTE.search(text, match.end())
            is_open = not is_open and (match.start() == 0 or (following is not None and following[0] == match[0]))
        else:
            is_open = match[0] != "”"
        return "“" if is_open else "”"

    return _DOUBLE_QUOTE.sub(direct, text)


def _direct_single_quotes(text: str) -> str:
    """A ' between spaces closes a quote or a plural's possessive, unless it follows the lead-in to a speech."""
    is_open = False

    def direct(match: re.Match[str]) -> str:
        nonlocal is_open
        before = text[max(match.start() - 2, 0) : match.start()]
        after = text[match.end() : match.end() + 1]
        if match[0] == "`":
            is_open = not before[-1:].isalnum()
        elif before[-1:].strip() or not after:
            is_open = False
        elif after != " ":
            is_open = after.isalnum()
            return "'"
        else:
            is_open = not is_open and before in ("", ", ", "; ", ": ")
        return "‘" if is_open else "’"

    return _SINGLE_QUOTE.sub(direct, text)
