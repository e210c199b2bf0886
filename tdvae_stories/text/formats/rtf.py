"""Read an RTF file as it is shown with its tracked changes accepted.

striprtf decodes the text, but knows nothing of deletions, hidden text or headings. So it is given only what is story.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tdvae_stories.text.formats.documents import Style, document_story, join_paragraphs, named_style, paragraph_text
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.story import Numbered

_TOKEN = re.compile(
    r"(?P<optional>\\\*\s*)?\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?[0-9]{1,10})? ?|\\'..|\\.|[{}]|[^\\{}]+", re.DOTALL
)
_STYLE = re.compile(r"\{\\s([0-9]+)(?:\s*+\\[a-z]+-?[0-9]*)*+\s*+([^\\;{}]*+);")
_CONTENTS_FIELD = re.compile(r"[^A-Z}]{0,500}(?:TOC|INDEX)\b")
_PARAGRAPH_ENDS = {"par", "cell", "nestcell", "row", "sect"}
_DECODING_WORDS = {"ansicpg", "deff", "f", "u", "uc"}
_AROUND_TEXT_BOXES = {"shp", "shpinst", "shptxt"}
# striprtf passes this on, so it carries each paragraph's heading level through.
_END_MARK = "\x1f"


class _Format(NamedTuple):
    """The formatting in force. It lasts until it is changed or its group ends."""

    is_skipped: bool = False
    is_hidden: bool = False
    is_deleted: bool = False
    is_drop_cap: bool = False
    style: Style = Style()

    @property
    def is_shown(self) -> bool:
        return not (self.is_skipped or self.is_hidden or self.is_deleted or self.style.is_hidden)


def read_rtf(file: TextFile) -> Iterator[Numbered]:
    yield None, document_story(rtf_text("".join(file.lines()), file.path))


def rtf_text(source: str, path: Path) -> str:
    from striprtf.striprtf import rtf_to_text

    try:
        text = rtf_to_text("".join(_story_tokens(source)))
    except (ValueError, LookupError, TypeError, OverflowError):
        raise ValueError(f"{path} is damaged RTF; save it again, or as .docx or plain text") from None
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # RTF writes an emoji as two halves
    parts = re.split(f"{_END_MARK}([0-9])", text + _END_MARK + "0")
    return join_paragraphs(map(paragraph_text, parts[::2], map(int, parts[1::2])))


def _story_tokens(source: str) -> Iterator[str]:
    from striprtf.striprtf import destinations, specialchars

    styles = {number: named_style(name.strip()) for number, name in _STYLE.findall(source)}
    yield from _font_table(source)
    groups = [_Format()]
    for token in _TOKEN.finditer(source):
        word = token["word"]
        current = groups[-1]
        if token[0] == "{":
            groups.append(current)
            yield "{"
        elif token[0] == "}":
            groups.pop()
            yield "}"
            if len(groups) == 1:
                break
        elif current.is_skipped:
            continue
        elif word in _PARAGRAPH_ENDS or token[0] == "\\\n":
            if current.is_shown and not current.is_drop_cap:
                yield f"{{{_END_MARK}{current.style.heading_level or 0}}}"
        elif word is None or word in specialchars or word == "u":
            if current.is_shown:
                yield "\\line " if word == "page" else _spelt_out(token)
        elif word in _DECODING_WORDS:
            yield _spelt_out(token)
        elif (token["optional"] or word in destinations or word == "listtext") and word not in _AROUND_TEXT_BOXES:
            groups[-1] = current._replace(is_skipped=True)
            if word == "fldinst" and _CONTENTS_FIELD.match(source, token.end()):
                groups[-2] = groups[-2]._replace(is_skipped=True)
        else:
            groups[-1] = _after(word, token["number"], current, styles)
    yield "}"


def _font_table(source: str) -> Iterator[str]:
    """Open the document with each font's character set. Given a whole table, striprtf confuses fonts that have none."""
    yield "{{\\fonttbl"
    for font, character_set in re.findall(r"\\f([0-9]+)(?:\s*\\[a-z]+[0-9]*){0,4}?\s*\\fcharset([0-9]+)", source):
        yield f"{{\\f{font}\\fcharset{character_set} font;}}"
    yield "}"


def _spelt_out(token: re.Match[str]) -> str:
    """Return a token's text. A control word gets a closing space, since the token that ended it may be dropped."""
    return f"\\{token['word']}{token['number'] or ''} " if token["word"] else token[0]


def _after(word: str, number: str | None, current: _Format, styles: dict[str, Style]) -> _Format:
    match word:
        case "v":
            return current._replace(is_hidden=number != "0")
        case "deleted" | "mvf":  # the second is the place that text was moved from
            return current._replace(is_deleted=number != "0")
        case "plain":
            return current._replace(is_hidden=False, is_deleted=False)
        case "pard":
            return current._replace(is_drop_cap=False, style=Style())
        case "dropcapt":
            return current._replace(is_drop_cap=number != "0")
        case "s":
            return current._replace(style=styles.get(number or "", Style()))
        case "outlinelevel" if 0 <= int(number or 0) < 9:
            return current._replace(style=Style(heading_level=int(number or 0) + 1))
    return current
