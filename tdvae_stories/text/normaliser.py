"""The one spelling of text that training, scoring and generation share, so that spacing never gives a source away."""

import re
import unicodedata

from tdvae_stories.text.markup import decode_entities, strip_markup
from tdvae_stories.text.treebank import detokenise

# Colour codes, control characters, zero-width spaces, soft hyphens and lone surrogates. Joiners are needed.
_INVISIBLE = re.compile("\x1b\\[[0-9;]{0,20}m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u2060\ufeff\ud800-\udfff]")
_LINE_END = re.compile(r"\r\n?|<newline>|\u2028")
_BLANK_LINE = re.compile(r"\n\s*\n|[\f\u2029]")
_SPACES = re.compile(r"[^\S\n\f\u2029]+")
_PAUSE = re.compile(r"(?<=\w\.\.\.)(?=[^\W\d])")
_STRAIGHT_QUOTES = str.maketrans("“”„‘’", '"""\'\'')


def normalise(text: str) -> str:
    """Plain prose: no Markdown, entities or tokeniser's spacing, straight quotes, a blank line between paragraphs."""
    text = _INVISIBLE.sub("", decode_entities(text))
    text = unicodedata.normalize("NFC", text).replace("…", "...")
    text = strip_markup(_SPACES.sub(" ", _LINE_END.sub("\n", text)))
    paragraphs = (detokenise(" ".join(paragraph.split())) for paragraph in _BLANK_LINE.split(text))
    return _PAUSE.sub(" ", "\n\n".join(filter(None, paragraphs))).translate(_STRAIGHT_QUOTES)
