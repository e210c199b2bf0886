"""Read an OpenDocument text, as LibreOffice saves it, as it is shown with its tracked changes accepted."""

import re
from collections.abc import Iterator

from tdvae_stories.text.formats.documents import (
    SCENE_BREAK,
    Style,
    document_story,
    inherit,
    join_paragraphs,
    named_style,
    paragraph_text,
)
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.limits import check_unpacked_size, count_tags
from tdvae_stories.text.formats.office_archive import (
    MOST_XML,
    DamagedError,
    Element,
    check_xml_size,
    local_name,
    open_archive,
    parse_xml,
    reporting_damage,
)
from tdvae_stories.text.story import Numbered

_KIND = "an OpenDocument text"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
_DRAWING = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_NOT_STORY = re.compile(
    r"tracked-changes|note|annotation|ruby-text|number|script|table-of-content|bibliography|\w+-index|image|object"
)
_CHARACTERS = {"s": " ", "tab": "\t", "line-break": "\n"}
_WHITE_SPACE = re.compile(r"[ \t\r\n]+")


def read_open_document(file: TextFile) -> Iterator[Numbered]:
    if file.suffix == ".fodt":  # the flat form, which is one XML file
        with file.open() as stream:
            content = stream.read(MOST_XML + 1)
        check_xml_size(file.path, len(content), count_tags(content))
        with reporting_damage(file, _KIND):
            text = _text([parse_xml(content)])
    else:
        with open_archive(file, _KIND) as archive:
            names = ["styles.xml", "content.xml"] if "styles.xml" in archive.names else ["content.xml"]
            text = _text([archive.xml(name) for name in names])
    check_unpacked_size(file.path, file.path.stat().st_size, len(text))
    yield None, document_story(text)


def _text(parts: list[Element]) -> str:
    body = parts[-1].find("{*}body/{*}text")
    if body is None:
        raise DamagedError
    styles = {style.get(_STYLE + "name"): _style(style) for part in parts for style in part.iter(_STYLE + "style")}
    return join_paragraphs(_paragraphs(body, inherit(styles)))


def _style(element: Element) -> Style:
    named = named_style(element.get(_STYLE + "name", "").replace("_20_", " "))
    properties = element.find(_STYLE + "text-properties")
    display = None if properties is None else properties.get(_TEXT + "display")
    is_hidden = None if display is None else display == "none"
    return Style(element.get(_STYLE + "parent-style-name"), named.is_hidden or is_hidden, named.heading_level)


def _paragraphs(parent: Element, styles: dict[str, Style]) -> Iterator[str]:
    for element in parent:
        name = local_name(element)
        if name not in ("p", "h"):
            if not _is_left_out(element, name):
                yield from _paragraphs(element, styles)
        elif element.get(_TEXT + "style-name") == "Horizontal_20_Line" and not element.text and not len(element):
            yield SCENE_BREAK
        elif (element.text or len(element)) and not _is_hidden_paragraph(element):
            yield from _paragraph(element, name, styles)


def _paragraph(paragraph: Element, name: str, styles: dict[str, Style]) -> Iterator[str]:
    """Yield a paragraph, and then those of its text boxes, so that a box cuts no sentence in two."""
    pieces: list[str] = []
    drawings: list[Element] = []

    def read(parent: Element, is_hidden: bool) -> None:
        style = styles.get(parent.get(_TEXT + "style-name"))
        if style and style.is_hidden is not None:
            is_hidden = style.is_hidden
        if not is_hidden:
            pieces.append(_CHARACTERS.get(local_name(parent)) or _WHITE_SPACE.sub(" ", parent.text or ""))
        for element in parent:
            if not _is_left_out(element, local_name(element)):
                if not element.tag.startswith(_DRAWING):
                    read(element, is_hidden)
                elif not is_hidden:
                    drawings.append(element)
            if element.tail and not is_hidden:
                pieces.append(_WHITE_SPACE.sub(" ", element.tail))

    read(paragraph, is_hidden=False)
    level = styles.get(paragraph.get(_TEXT + "style-name"), Style()).heading_level
    if name == "h":
        outline_level = paragraph.get(_TEXT + "outline-level", "")
        level = int(outline_level) if re.fullmatch("[1-9]0?", outline_level) else 1
    yield paragraph_text("".join(pieces), level)
    for drawing in drawings:
        yield from _paragraphs(drawing, styles)


def _is_left_out(element: Element, name: str) -> bool:
    return bool(_NOT_STORY.fullmatch(name)) or element.get(_TEXT + "display") == "none" or _is_hidden_field(element)


def _is_hidden_paragraph(paragraph: Element) -> bool:
    return any(map(_is_hidden_field, paragraph.iter(_TEXT + "hidden-paragraph")))


def _is_hidden_field(element: Element) -> bool:
    return element.get(_TEXT + "is-hidden") == "true"
