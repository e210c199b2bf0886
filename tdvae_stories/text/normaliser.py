"""Give training, scoring and generation one spelling of text, so that spacing never gives a source away."""

import re
import unicodedata
from collections.abc import Iterator

from tdvae_stories.text.headings import HEADING_MARK, SCENE_BREAK_MARK, end_paragraphs
from tdvae_stories.text.markup import decode_entities, strip_markup
from tdvae_stories.text.rewriter import Rewriter
from tdvae_stories.text.treebank import detokenise, restore_brackets

SURROGATE = re.compile("[\ud800-\udfff]")
# Colour codes, control characters, zero-width spaces, soft hyphens and lone surrogates. Joiners are needed.
INVISIBLE = re.compile("\x1b\\[[0-9;]{0,20}m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u2060\ufeff\ud800-\udfff]")
# Composing takes quadratic time in one letter's accents. Unicode's stream-safe text format allows 30.
_MOST_ACCENTS = 30
_MAY_BE_STACKED_ACCENTS = re.compile(rf"[^\x00-\x7f\w]{{{_MOST_ACCENTS + 1},}}")
_LINE_END = re.compile(r"\r\n?|<newline>|\u2028")
_BLANK_LINE = re.compile(r"\n\s*\n|[\f\u2029]")
_ODD_SPACES = re.compile(r"[^\S\n\f\u2029](?:[^\S\n\f\u2029]+|(?<! ))")
_ELLIPSIS = re.compile("…")
_GERMAN_QUOTES = re.compile(r"„([^„“”\"]{1,2000})“")
_DOUBLED_APOSTROPHE = re.compile(r"['’](?<=\w.)['’](?=(?:s|t|d|m|re|ve|ll)\b)")
_DOUBLED_QUOTE = re.compile("‘‘|’’")
_PAUSE = re.compile(r"\.\.\.(?<=\w\.\.\.)(?=[^\W\d])")
_STRAIGHT_QUOTES = str.maketrans("“”„‘’", '"""\'\'')


def normalise(text: str) -> str:
    """Return plain prose with straight quotes and blank lines between paragraphs, and no markup or token spacing."""
    return "\n\n".join(paragraph for paragraph, _ in paragraphs(text) if paragraph != SCENE_BREAK_MARK)


def paragraphs(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each normalised paragraph, and whether it is marked as a heading. A scene break is `SCENE_BREAK_MARK`."""
    rewriter = Rewriter(text)
    clean(rewriter)
    for block in _BLANK_LINE.split(rewriter.text):
        # From here on only spaces and quotes may change: `spans` counts on that.
        if paragraph := " ".join(block.replace(HEADING_MARK, " ").split()):
            yield _PAUSE.sub("... ", detokenise(paragraph)).translate(_STRAIGHT_QUOTES), HEADING_MARK in block


def clean(rewriter: Rewriter) -> None:
    """Run the rules that add or remove visible characters."""
    decode_entities(rewriter)
    rewriter.sub(INVISIBLE, "")
    if not rewriter.text.isascii():
        _limit_accents(rewriter)
        rewriter.compose_accents()
    rewriter.sub(_ELLIPSIS, "...")
    rewriter.sub(_LINE_END, "\n")
    rewriter.sub(_ODD_SPACES, " ")
    strip_markup(rewriter)
    rewriter.sub(_GERMAN_QUOTES, r"“\1”")
    rewriter.sub(_DOUBLED_APOSTROPHE, "'")
    rewriter.sub(_DOUBLED_QUOTE, lambda match: "“" if match[0] == "‘‘" else "”")
    restore_brackets(rewriter)
    end_paragraphs(rewriter)


def _limit_accents(rewriter: Rewriter) -> None:
    characters = set("".join(_MAY_BE_STACKED_ACCENTS.findall(rewriter.text)))
    if accents := "".join(character for character in characters if unicodedata.category(character)[0] == "M"):
        rewriter.sub(re.compile(f"([{accents}]{{{_MOST_ACCENTS}}})[{accents}]+"), r"\1")
