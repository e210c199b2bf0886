"""Read the story that a web page shows. lxml parses the page, and this module decides what is story."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tdvae_stories.text.formats.documents import SCENE_BREAK, document_story, join_paragraphs, paragraph_text
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.limits import check_tag_count, count_tags
from tdvae_stories.text.story import Numbered

_DEEPEST = 2000
_NOT_STORY = re.compile(r"title|style|script|template|noscript|nav|svg|del|rt|rp|button|select|iframe|audio|video")
_BLOCK = re.compile(
    r"p|div|blockquote|center|section|article|header|footer|main|aside|address|details|summary|figure|figcaption"
    r"|ul|ol|li|dl|dd|dt|table|caption|tr|td|th|pre|hr|h(?P<level>[1-6])"
)
# These are the notes, tables of contents and page headers of pandoc, LibreOffice, Word, Google Docs and Gutenberg.
_APPARATUS = {
    "role": re.compile(r"navigation|doc-(?:toc|noteref|footnote|endnotes?|pagebreak)"),
    "id": re.compile(r"(?i:toc|table of contents\d*)|(?:sd(?:foot|end)note|ftn|edn|(?:cmnt|ftnt)_ref)\d+"),
    "title": re.compile(r"header|footer"),
}
_APPARATUS_CLASS = re.compile(
    r"(?<!\S)(?:toc|footnotes?|footnote-ref|fnanchor|sd(?:foot|end)noteanc|deletion|comment-start"
    r"|Mso(?:Toc\w+|(?:Foot|End)noteReference|CommentReference)|msocomtxt)(?!\S)"
)
_GOOGLE_NOTE = re.compile(r"(?:cmnt|ftnt)\d+")
_PAGE_NUMBER = re.compile(r"\A\s*(?:[\[{(][^\[{(\n]{1,20}?[\]})]|(?i:(?:page|pg|p)\.?\s*)?(?:\d+|[ivxlc]+)\b)")
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_CSS_TOKEN = re.compile(r"([^{}]*+)([{}]|\Z)")
_WHITE_SPACE = re.compile(r"[ \t\n\r\f]+")


def read_html(file: TextFile) -> Iterator[Numbered]:
    yield None, document_story(html_text("".join(file.lines()), file.path))


def html_text(source: str, path: Path) -> str:
    from lxml import etree

    # A browser shows what follows these tags, and lxml would drop it.
    content = re.sub(r"(?i)</(?:body|html)\s*>", "", source).encode()
    check_tag_count(path, count_tags(content))
    return etree.fromstring(content + b"<p>", etree.HTMLParser(target=_Page(path), encoding="utf-8", huge_tree=True))


@dataclass
class _OpenElement:
    tag: str
    start: int
    """The number of pieces of text that came before it."""
    is_hidden: bool = False
    is_hidden_around_paragraph: bool | None = None
    """Inside a <p>, this is `is_hidden` of that paragraph's parent."""
    heading_level: int = 0
    keeps_spaces: bool = False
    is_page_number: bool = False


class _Page:
    """A target for lxml's parser, which calls `start`, `data`, `end` and `close`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open = [_OpenElement("", 0)]
        self._pieces: list[str] = []
        self._paragraph_ends: list[tuple[int, int]] = []  # a count of pieces, and a heading level
        self._style_sheet: list[str] = []
        self._hidden_classes: set[str] = set()

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self._open) > _DEEPEST:
            raise ValueError(f"{self._path} nests over {_DEEPEST:,} elements; close its tags, or save it as plain text")
        parent = self._open[-1]
        is_hidden = parent.is_hidden
        around_paragraph = parent.is_hidden_around_paragraph
        block = _BLOCK.fullmatch(tag)
        if block and around_paragraph is not None:  # a browser ends the paragraph here, with whatever it left open
            is_hidden = around_paragraph
            around_paragraph = None
        if tag == "p":
            around_paragraph = is_hidden
        elif _NOT_STORY.fullmatch(tag):
            around_paragraph = None
        is_hidden = is_hidden or self._is_left_out(tag, attributes)

        if block and not is_hidden:
            self._end_paragraph()
        if tag in ("br", "hr") and not is_hidden:
            self._pieces.append("\n" if tag == "br" else SCENE_BREAK)
        level = int(block["level"]) if block and block["level"] else 0 if tag == "p" else parent.heading_level
        keeps_spaces = parent.keeps_spaces or tag == "pre"
        element = _OpenElement(tag, len(self._pieces), is_hidden, around_paragraph, level, keeps_spaces)
        self._open.append(element)
        if attributes:
            element.is_page_number = "pagenum" in attributes.get("class", "")
            if _GOOGLE_NOTE.fullmatch(attributes.get("id", "")):
                self._hide_google_note()

    def data(self, text: str) -> None:
        element = self._open[-1]
        if element.tag == "style":
            self._style_sheet.append(text)
        elif not element.is_hidden:
            self._pieces.append(text if element.keeps_spaces else _WHITE_SPACE.sub(" ", text))

    def end(self, tag: str) -> None:
        element = self._open[-1]
        if _BLOCK.fullmatch(tag) and not element.is_hidden:
            self._end_paragraph()
        if element.is_page_number:
            self._drop_page_number(element.start)
        if tag == "style":
            self._hidden_classes |= _hidden_classes("".join(self._style_sheet))
            self._style_sheet = []
        self._open.pop()

    def close(self) -> str:
        self._end_paragraph()
        paragraphs = []
        start = 0
        for end, level in self._paragraph_ends:
            paragraphs.append(paragraph_text(re.sub(" {2,}", " ", "".join(self._pieces[start:end])), level))
            start = end
        return join_paragraphs(paragraphs)

    def _end_paragraph(self) -> None:
        if not self._paragraph_ends or self._paragraph_ends[-1][0] < len(self._pieces):
            self._paragraph_ends.append((len(self._pieces), self._open[-1].heading_level))

    def _is_left_out(self, tag: str, attributes: Mapping[str, str]) -> bool:
        if _NOT_STORY.fullmatch(tag):
            return True
        if not attributes or tag in ("html", "body"):  # a page that hides all of itself is waiting for a script
            return False
        classes = attributes.get("class", "")
        return (
            "hidden" in attributes
            or bool(_HIDING_STYLE.search(attributes.get("style", "")) or _APPARATUS_CLASS.search(classes))
            or not self._hidden_classes.isdisjoint(classes.split())
            or any(pattern.fullmatch(attributes.get(name, "")) for name, pattern in _APPARATUS.items())
        )

    def _hide_google_note(self) -> None:
        """Hide a Google Docs comment or footnote, which is marked only by the link that opens its <div><p>."""
        if [element.tag for element in self._open[-3:]] == ["div", "p", "a"]:
            for element in self._open[-3:]:
                element.is_hidden = True
            self._open[-2].is_hidden_around_paragraph = self._open[-1].is_hidden_around_paragraph = True

    def _drop_page_number(self, start: int) -> None:
        """Drop the number alone, since an element that was never closed holds the story after it too."""
        pieces = self._pieces[start : start + 8]
        number = _PAGE_NUMBER.match("".join(pieces))
        remaining = number.end() if number else 0
        for index, piece in enumerate(pieces, start):
            self._pieces[index] = piece[remaining:]
            remaining = max(remaining - len(piece), 0)


def _hidden_classes(style_sheet: str) -> set[str]:
    """Return the classes that a plain rule hides, and that no other rule could show again."""
    hidden: set[str] = set()
    mentions: Counter[str] = Counter()
    selectors: list[str] = []
    for text, brace in _CSS_TOKEN.findall(style_sheet):
        if brace == "{":
            selectors.append(text)
        elif selectors:
            selector = selectors.pop()
            if "display" in text or "visibility" in text:
                mentions.update(re.findall(r"\.([\w-]+)", selector))
            if _HIDING_STYLE.search(text) and not selectors:
                plain = (re.fullmatch(r"\w*\.([\w-]+)", part.strip()) for part in selector.split(","))
                hidden.update(match[1] for match in plain if match)
    return {name for name in hidden if mentions[name] == 1}
