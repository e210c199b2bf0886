"""Tell a book from what Project Gutenberg adds to it."""

import re

from tdvae_stories.text.hidden import HIDDEN, hide

_BOUND = re.compile(
    r"\*\*\* ?(START|END) OF (?:THE|THIS) PROJECT GUTENBERG(?:[^*]{0,300}\*\*\*|[^\r\n]*)", re.IGNORECASE
)
_PARAGRAPH = re.compile(r"[^\s\0][^\r\n]*(?:(?:\r\n?|\n)[ \t]*\S[^\r\n]*)*")
_CREDIT = re.compile(
    r"(?:produced|(?:this )?e-?(?:text|book) (?:was )?(?:prepared|produced|created)|prepared|transcribed|scanned) "
    r"(?:by|from)\b|credits:",
    re.IGNORECASE,
)
_NOTICE = re.compile(r"Project\s+Gutenberg|Distributed\s+Proofread|\A\W*Transcriber['’]s\s+note", re.IGNORECASE)


def hide_gutenberg(text: str) -> str:
    """Hide the header, the licence, the credits and the transcriber's notes, if `text` has Gutenberg's markers."""
    bounds = list(_BOUND.finditer(text))
    if not bounds:
        return text
    pieces = []
    done = 0
    is_book = bounds[0][1].upper() == "END"
    for bound in [*bounds, None]:
        part = text[done : bound.start() if bound else None]
        pieces.append(_hide_notices(part) if is_book else HIDDEN * len(part))
        if bound:
            pieces.append(hide(bound))
            done = bound.end()
            is_book = bound[1].upper() == "START"
    return "".join(pieces)


def _hide_notices(book: str) -> str:
    has_begun = False

    def hide_notice(paragraph: re.Match[str]) -> str:
        nonlocal has_begun
        if _NOTICE.search(paragraph[0]) or (not has_begun and _CREDIT.match(paragraph[0])):
            return hide(paragraph)
        has_begun = True
        return paragraph[0]

    return _PARAGRAPH.sub(hide_notice, book)
