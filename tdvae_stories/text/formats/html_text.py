"""The text that a web page shows, with its headings and rules as Markdown."""

import re
from html.parser import HTMLParser

_UNSEEN = {"title", "style", "script", "template", "noscript", "nav", "svg", "del", "rt", "button", "select"}
_BLOCKS = re.compile(r"p|div|blockquote|center|section|article|header|footer|main|aside|li|dd|dt|tr|pre|figcaption")
_HEADING = re.compile(r"h[1-6]")
# Project Gutenberg's page numbers, and the notes of a converted Word document.
_APPARATUS = re.compile(r"\bpagenum\b|^(?:foot|end)note-(?:ref-)?\d")
_WHITE_SPACE = re.compile(r"\s+")


def html_text(source: str) -> str:
    parser = _TextParser()
    # A last tag flushes the text. `close` would too, but on some Pythons it is quadratic in unclosed tags.
    parser.feed(source + "<p>")
    lines = (line.strip(" ") for line in "".join(parser.pieces).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


class _TextParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._skipped: list[str] = []  # the element being skipped, and those of its kind inside it
        self._in_heading = self._in_pre = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._skipped:
            self._skipped += [tag] * (tag == self._skipped[0])
        elif tag in _UNSEEN or (tag in ("a", "span", "li") and any(_APPARATUS.search(v or "") for _, v in attrs)):
            self._skipped = [tag]
        elif _HEADING.fullmatch(tag):
            self._in_heading = True
            self.pieces.append(f"\n\n{'#' * int(tag[1])} ")
        elif tag == "hr":
            self.pieces.append("\n\n* * *\n\n")
        elif tag in ("br", "td", "th"):
            self.pieces.append("\n" if tag == "br" and not self._in_heading else " ")
        elif _BLOCKS.fullmatch(tag):
            self._in_heading, self._in_pre = False, tag == "pre"
            self.pieces.append("\n\n")

    def handle_endtag(self, tag: str) -> None:
        if self._skipped:
            if tag == self._skipped[0]:
                self._skipped.pop()
        elif _BLOCKS.fullmatch(tag) or _HEADING.fullmatch(tag):
            self._in_heading = self._in_pre = False
            self.pieces.append("\n\n")

    def handle_data(self, data: str) -> None:
        if not self._skipped:
            self.pieces.append(data if self._in_pre else _WHITE_SPACE.sub(" ", data))
