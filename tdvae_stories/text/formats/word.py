"""Read a Word document as it is shown with its tracked changes accepted. Notes and headers are in other parts."""

import posixpath
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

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
from tdvae_stories.text.formats.limits import check_unpacked_size
from tdvae_stories.text.formats.office_archive import DamagedError, Element, OfficeArchive, local_name, open_archive
from tdvae_stories.text.formats.rtf import rtf_text
from tdvae_stories.text.formats.web_page import html_text
from tdvae_stories.text.story import Numbered

# Every other element is searched for text, so that a wrapper which is new to us loses nothing.
_NOT_STORY = {"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr"}
_CHARACTERS = {"br": "\n", "cr": "\n", "tab": "\t", "ptab": "\t", "noBreakHyphen": "-"}
_CONTENTS_FIELD = re.compile(r"\s*(?:TOC|INDEX)\b")
_HORIZONTAL_RULE = "{urn:schemas-microsoft-com:office:office}hr"
_BODY_TEXT_LEVEL = "9"


def read_word(file: TextFile) -> Iterator[Numbered]:
    with open_archive(file, "a Word document") as archive:
        text = _Document(archive).text()
    check_unpacked_size(file.path, file.path.stat().st_size, len(text))
    yield None, document_story(text)


@dataclass
class _Field:
    """A field that has begun and not ended. Its instruction comes first, and then the result that is shown."""

    is_in_hidden_field: bool
    instruction: str = ""
    is_hidden: bool = True


class _Document:
    def __init__(self, archive: OfficeArchive) -> None:
        self._archive = archive
        main = next((part for _, kind, part in _links(archive, "") if kind == "officeDocument"), "")
        self._root = archive.xml(main)
        if local_name(self._root) != "document":
            raise DamagedError
        self._namespace = self._root.tag.removesuffix("document")  # Word's strict form has another one
        self._parts: dict[str, str] = {}
        self._styles: dict[str, Style] = {}
        for identifier, kind, part in _links(archive, main):
            self._parts[identifier] = part
            if kind == "styles" and part in archive.names:
                self._styles = self._read_styles(archive.xml(part))
        self._paragraphs: list[str] = []
        self._pieces: list[str] = []
        self._text_boxes: list[Element] = []
        self._fields: list[_Field] = []
        self._embedded_size = 0

    def text(self) -> str:
        self._read_children(self._root, is_hidden=False)
        if self._is_in_hidden_field():  # it would have swallowed the rest of the story
            raise DamagedError
        return join_paragraphs([*self._paragraphs, paragraph_text("".join(self._pieces))])

    def _read_children(self, parent: Element, is_hidden: bool) -> None:
        for element in parent:
            name = local_name(element)
            if name == "t" or name in _CHARACTERS:
                if not is_hidden and not self._is_in_hidden_field():
                    self._pieces.append(_CHARACTERS.get(name) or (element.text or "").replace("\n", " "))
            elif name in ("fldChar", "instrText"):
                self._follow_field(element)
            elif name == "altChunk":
                self._paragraphs.append(self._embedded_text(element))
            elif name == "rect" and element.get(_HORIZONTAL_RULE):
                self._pieces.append(f"\n\n{SCENE_BREAK}\n\n")
            elif name == "p" and (len(element) or self._pieces):
                self._read_paragraph(element)
            elif len(element) and not self._is_left_out(element, name):
                self._read_container(element, name, is_hidden)

    def _read_container(self, element: Element, name: str, is_hidden: bool) -> None:
        if name == "r":
            self._read_children(element, self._is_hidden(self._child(element, "rPr"), is_hidden))
        elif name == "txbxContent":
            if not is_hidden:
                self._text_boxes.append(element)
        elif name == "AlternateContent":  # the same content in several forms, of which the last is the plainest
            self._read_children(element[-1], is_hidden)
        else:
            self._read_children(element, is_hidden)

    def _read_paragraph(self, paragraph: Element) -> None:
        properties = self._child(paragraph, "pPr")
        style = self._style(self._value(properties, "pStyle"))
        self._read_children(paragraph, bool(style.is_hidden))
        if self._runs_on(properties):
            return
        level = self._outline_level(properties)
        self._paragraphs.append(paragraph_text("".join(self._pieces), style.heading_level if level is None else level))
        self._pieces = []
        # A text box follows the paragraph that anchors it, so that it cuts no sentence in two.
        text_boxes = self._text_boxes
        self._text_boxes = []
        for box in text_boxes:
            self._read_children(box, is_hidden=False)

    def _runs_on(self, properties: Element | None) -> bool:
        """Tell whether a paragraph joins the next one: it is a drop cap, or its end is deleted or hidden."""
        if self._value(properties, "framePr", "dropCap") in ("drop", "margin"):
            return True
        end = self._child(properties, "rPr")
        is_deleted = self._child(end, "del") is not None or self._child(end, "moveFrom") is not None
        return is_deleted or bool(self._vanishes(end))

    def _is_left_out(self, element: Element, name: str) -> bool:
        if name == "tr":
            return self._child(self._child(element, "trPr"), "del") is not None
        if name == "sdt":
            building_block = self._child(self._child(element, "sdtPr"), "docPartObj")
            return self._value(building_block, "docPartGallery") == "Table of Contents"
        if name == "fldSimple":
            return bool(_CONTENTS_FIELD.match(element.get(self._namespace + "instr", "")))
        return name in _NOT_STORY

    def _follow_field(self, element: Element) -> None:
        step = element.get(self._namespace + "fldCharType")
        if step == "begin":
            self._fields.append(_Field(self._is_in_hidden_field()))
            return
        if not self._fields:
            return
        field = self._fields[-1]
        if step == "separate":
            field.is_hidden = field.is_in_hidden_field or bool(_CONTENTS_FIELD.match(field.instruction))
        elif step == "end":
            self._fields.pop()
        else:
            field.instruction = field.instruction or (element.text or "").strip()

    def _is_in_hidden_field(self) -> bool:
        return bool(self._fields) and self._fields[-1].is_hidden

    def _embedded_text(self, chunk: Element) -> str:
        part = self._parts.get(next(iter(chunk.values()), ""), "")
        suffix = posixpath.splitext(part)[1].lower()
        path = self._archive.path
        if suffix not in (".html", ".htm", ".xhtml", ".rtf", ".txt"):
            warnings.warn(f"left out {part}, embedded in {path}; open that in Word and save it again", stacklevel=1)
            return ""
        source = self._archive.read(part).decode("utf-8-sig")
        self._embedded_size += len(source)
        check_unpacked_size(path, path.stat().st_size, self._embedded_size)
        if suffix == ".txt":
            return source
        return rtf_text(source, path) if suffix == ".rtf" else html_text(source, path)

    def _read_styles(self, root: Element) -> dict[str, Style]:
        styles = {}
        for element in root.iterchildren(self._namespace + "style"):
            named = named_style(self._value(element, "name") or "")
            styles[element.get(self._namespace + "styleId")] = Style(
                parent=self._value(element, "basedOn"),
                is_hidden=named.is_hidden or self._vanishes(self._child(element, "rPr")),
                heading_level=named.heading_level or self._outline_level(self._child(element, "pPr")),
            )
        return inherit(styles)

    def _style(self, identifier: str | None) -> Style:
        return self._styles.get(identifier or "") or named_style(identifier or "")

    def _is_hidden(self, run_properties: Element | None, by_paragraph: bool) -> bool:
        if run_properties is None:
            return by_paragraph
        if (directly := self._vanishes(run_properties)) is not None:
            return directly
        style = self._styles.get(self._value(run_properties, "rStyle") or "")
        return by_paragraph if style is None or style.is_hidden is None else style.is_hidden

    def _vanishes(self, run_properties: Element | None) -> bool | None:
        vanish = self._child(run_properties, "vanish")
        return None if vanish is None else vanish.get(self._namespace + "val") not in ("0", "false", "off")

    def _outline_level(self, properties: Element | None) -> int | None:
        level = self._value(properties, "outlineLvl") or ""
        if not re.fullmatch("[0-9]", level):
            return None
        return 0 if level == _BODY_TEXT_LEVEL else int(level) + 1

    def _child(self, parent: Element | None, name: str) -> Element | None:
        return None if parent is None else next(parent.iterchildren(self._namespace + name), None)

    def _value(self, parent: Element | None, name: str, attribute: str = "val") -> str | None:
        child = self._child(parent, name)
        return None if child is None else child.get(self._namespace + attribute)


def _links(archive: OfficeArchive, part: str) -> Iterator[tuple[str, str, str]]:
    """Yield the identifier, kind and target of each link from a part. The part "" is the archive itself."""
    folder, name = posixpath.split(part)
    index = posixpath.join(folder, "_rels", f"{name}.rels")
    if index in archive.names:
        for link in archive.xml(index):
            target = posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/")
            yield link.get("Id", ""), posixpath.basename(link.get("Type", "")), target
