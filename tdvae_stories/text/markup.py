"""Strip Reddit's Markdown, HTML tags and entities from any prose.

A CommonMark parser would misread ordinary fiction: an indented paragraph is code to it, "1984." starts a list,
and Reddit's unpaired asterisks stay in. These rules remove marks and never the story's words.
"""

import html
import re

from tdvae_stories.text.headings import HEADING_MARK, SCENE_BREAK_MARK
from tdvae_stories.text.rewriter import Rewriter

_ENTITY = re.compile(r"&(?:amp;)*(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z]{2,8});")
_ASTERISKS = re.compile(r"\*+|\n ?\n")
_NEVER_EMPHASIS = re.compile(r"(?<=\w)\*++\w|(?<=\d )\* \d")
_MAY_HIDE_LETTERS = re.compile(
    r"(?<=[A-Za-z])(?:(?<![\w'’]..)\*\*|\*{3})|(?<=\b[A-Za-z])\*\*|(?<=[a-z] )\*{4,}+(?: [a-z]|[,.!?]|ing\b)"
)

# Only a name with a value counts as an attribute, which spares <a voice in brackets>.
_ATTRIBUTES = r"""(?:\s[\w:-]+ ?= ?(?:"[^"<>]*"|'[^'<>]*'|[^\s"'<>]+))*+ ?/? ?>"""
_BLOCK_TAGS = "br|p|div|blockquote|center|section|article|ul|ol|li"
_INLINE_TAGS = "i|b|u|s|a|em|strong|span|font|sup|sub|small|big|mark|cite|del|ins|strike|img"
_LINK_TARGET = (
    r"(?:(?:\(| \()(?= ?(?:http|www|/))|\((?=\)|#|[^\s()]{0,500}?(?:/|[.:]\w)[^\s()]{0,500}+(?:\)| \")))"
    r"[^()\n]{0,500}\)"
)
_HASHTAG = r"#(?:[a-z]|(?!(?i:prologue|epilogue))\w+ ?$|\w.*(?:#\w|[a-z][.!?]\"? ?$))"
_HEADING = f"\n\\1{HEADING_MARK}\n"
_SCENE_BREAK = f"\n\n{SCENE_BREAK_MARK}\n\n"

_Rule = tuple[str, re.Pattern[str], str]


def _rules(*rules: tuple[str, str, str]) -> list[_Rule]:
    """Compile the rules. Each lists the characters that it needs, since finding those is far faster than matching."""
    return [(marks, re.compile(pattern, re.MULTILINE), new) for marks, pattern, new in rules]


_MARKS = _rules(
    ("[", r"\[Illustration(?:[:.][^\[\]]{0,2000})?\]", ""),  # Project Gutenberg's stand-in for a picture
    ("<", rf"(?i)< ?/?(?:{_BLOCK_TAGS}){_ATTRIBUTES}", "\n\n"),
    ("<", rf"(?i)</?(?:{_INLINE_TAGS}){_ATTRIBUTES}", ""),
    ("<", rf"(?i)<h[1-6]{_ATTRIBUTES}", "\n\n"),
    ("<", r"(?i)</h[1-6]>", HEADING_MARK + "\n\n"),
    ("<", rf"(?i)<hr{_ATTRIBUTES}", _SCENE_BREAK),
    ("\\", r"(?<!\\)\\+([*_#>\[\]()~^.!+-])", r"\1"),
    ("[", rf"!?\[([^\[\]\n]{{0,300}})\]{_LINK_TARGET}", r"\1"),  # a link
    ("]", r"\]\(https?://[^()\s]{0,500}\)", ""),  # the end of one that starts in an earlier sentence
    (">", r">!((?:(?!>!).)+?)!<", r"\1"),  # Reddit's spoiler
    (">", r"^ ?(?:> ?)+|(?<=[.!?] )(?:> ?)+", ""),  # a block quote, also where line ends were lost
    ("=-", r"(?:\A|(?<=\n\n))(\w.{0,100}(?<=\w)) ?\n(?:={3,}|-{3,}) ?$", _HEADING),  # an underlined heading
    ("-*_=~#+•—–⁂%", r"^ ?(?:(?:[-*_=~#+•—–] ?){3,}|(?:[*#⁂] ?){1,2}|%% ?)$", _SCENE_BREAK),
    ("#", rf"^ ?(?!{_HASHTAG})#{{1,6}}(?!\d) ?([^\n#][^\n]*?)(?: #+)?$", _HEADING),  # a heading stands alone
    ("*+•", r"^ ?[*+•] ", "\n"),  # so does a list item
    ("^", r"(?<![\w^])\^+\(([^()\n]{0,500})\)", r"\1"),  # Reddit's superscript
    ("^~", r"(?<![\w^])\^+|~~+", ""),
    ("_", r"(?<![\w_])_{1,3}(?=[^\s_])([^_]{1,500}?)(?<=\S)_{1,3}(?![\w_])", r"\1"),
    ("`", r"(?<![\w`])`(\w[^`'\n]{0,100})`(?!`)", r"\1"),
)


def decode_entities(rewriter: Rewriter) -> None:
    # html.unescape alone would also turn "salt&pepper&not" into symbols.
    rewriter.sub(_ENTITY, lambda match: html.unescape(f"&{match[1]};"))


def strip_markup(rewriter: Rewriter) -> None:
    """Remove marks, and note headings and scene breaks. Spaces must be single, and line ends "\\n"."""
    for marks, pattern, replacement in _MARKS:
        if any(mark in rewriter.text for mark in marks):
            rewriter.sub(pattern, replacement)
    if "*" in rewriter.text:
        _strip_emphasis(rewriter)


def _strip_emphasis(rewriter: Rewriter) -> None:
    """Remove asterisks, except in sums (3 * 4) and where they hide letters (f**k, D*** it)."""
    text = rewriter.text
    unclosed = 0

    def strip(match: re.Match[str]) -> str:
        nonlocal unclosed
        run = match[0]
        start, end = match.span()
        if run[0] == "\n":
            unclosed = 0
            return run
        if _NEVER_EMPHASIS.match(text, start) or (len(run) > unclosed and _MAY_HIDE_LETTERS.match(text, start)):
            return run
        opens = not unclosed or (text[start - 1].isspace() and not text[end : end + 1].isspace())
        unclosed = unclosed + len(run) if opens else max(unclosed - len(run), 0)
        return ""

    rewriter.sub(_ASTERISKS, strip)
