"""Strip Markdown and HTML entities from prose.

A CommonMark parser would misread ordinary fiction: an indented paragraph is code to it, "1984." starts a list,
and Reddit's unpaired asterisks stay in. These rules remove marks and never words.
"""

import html
import re

_ENTITY = re.compile(r"&(?:amp;)*(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z]{2,8});")

# Each rule names the marks that it needs: looking for those is far quicker than running its pattern.
_RULES = [
    (marks, re.compile(pattern, re.MULTILINE), replacement)
    for marks, pattern, replacement in [
        ("<", r"< ?(?:br|/?p) ?/? ?>", "\n\n"),
        ("<", r"</?(?:i|b|em|strong)>", ""),
        ("\\", r"(?<!\\)\\+([*_#>\[\]()~^.!+-])", r"\1"),
        ("[", r"!?\[([^\[\]\n]{0,300})\](?:\(| \( ?(?=http|www|/))[^()\n]{0,500}\)", r"\1"),  # a link
        (">", r"^ ?(?:> ?)+|(?<=[.!?] )(?:> ?)+", ""),  # a block quote, also where line ends were lost
        ("-*_=~#+•—–", r"^ ?(?:[-*_=~#+•—–] ?){3,}$", ""),  # a rule or scene break
        ("#", r"^ ?#{1,6}(?!\d) ?([^\n#][^\n]*?)(?: #+)?$", r"\n\1\n"),  # a heading stands alone
        ("*+•", r"^ ?[*+•] ", "\n"),  # so does a list item
        ("^", r"(?<![\w^])\^+\(([^()\n]{0,500})\)", r"\1"),  # Reddit's superscript
        ("^~", r"(?<![\w^])\^+|~~+", ""),
        ("_", r"(?<![\w_])_{1,3}(?=[^\s_])([^_]{1,500}?)(?<=\S)_{1,3}(?![\w_])", r"\1"),
        ("`", r"(?<![\w`])`(\w[^`'\n]{0,100})`(?!`)", r"\1"),
        # Asterisks between two letters (f**k) or two numbers (3 * 4) are not emphasis.
        ("*", r"(\*(?<=\w\*)\**(?=\w)|\*(?<=\d \*)(?= \d))|\*+", r"\1"),
    ]
]


def decode_entities(text: str) -> str:
    # html.unescape alone would also turn "salt&pepper&not" into symbols.
    return _ENTITY.sub(lambda match: html.unescape(f"&{match[1]};"), text)


def strip_markup(text: str) -> str:
    """`text` has single spaces, and "\\n" for every line end."""
    for marks, pattern, replacement in _RULES:
        if any(mark in text for mark in marks):
            text = pattern.sub(replacement, text)
    return text
