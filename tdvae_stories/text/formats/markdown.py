"""Hide what a Markdown file does not show, in place, so that spans point into the file.

pyromark finds what CommonMark defines, and wiki links. The rules here add what Obsidian, Pandoc and CriticMarkup write.
Emphasis, headings and scene breaks are left to the normaliser, which reads them in any text.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tdvae_stories.text.formats.front_matter import hide_front_matter
from tdvae_stories.text.hidden import HIDDEN, HIDDEN_MARK, with_plain_line_ends
from tdvae_stories.text.rewriter import TracingRewriter

_Edit = tuple[int, int, str]
"""The start and end of a slice, and the character that is to fill it."""

_MOST_MARKS = 300_000
_PARAGRAPH_END = "\u2029"
_NOT_IN_PLACE = re.compile(f"[{HIDDEN}{HIDDEN_MARK}]+")


def _enclosed(opening: str, closing: str) -> str:
    """Return a pattern for delimited text. It stops at a second opening, so unclosed ones still take linear time."""
    return rf"{opening}(?:(?!{opening})[\s\S])*?{closing}"


_COMMENT = "|".join(
    [
        _enclosed("<!--", "-->"),
        _enclosed(r"\{>>", r"<<\}"),
        _enclosed(r"\{--", r"--\}"),
        _enclosed(r"<style\b", "</style>"),
        _enclosed(r"<script\b", "</script>"),
        r"(?<![\d%$#@&!])%%(?!%)[\s\S]+?%%",
    ]
)
# In each rule the group `words` stays and the rest is hidden. A line of %% above a blank one is a scene break.
_COMMENTS = re.compile(
    rf"(?P<words>^```[^`\n]*\n[\s\S]*?^```|`[^`\n]+`|^ ?%% *$(?=\n *$|\Z))|^(?>{_COMMENT})\n|{_COMMENT}", re.MULTILINE
)
_NOTES = re.compile(
    r"\^\[(?:[^\[\]]|\[[^\[\]]*\])*+\]|\[\^[^\s\[\]]+\](?!:)"  # an inline note, and any note's mark
    r"|\[[^\[\]]*\]\{\.(?:deletion|comment-start|comment-end)\b[^{}]*\}"  # Word's changes, from Pandoc
    r"| \^(?=[A-Za-z]*[0-9-])[A-Za-z0-9-]+$"  # Obsidian's name for a block
    r"|^(?::::+(?: *\{[^{}\n]*\}| *[\w-]+)?|\\(?:newpage|pagebreak|clearpage)|\[TOC\]|\[\[_?TOC_?\]\]) *$"
    r"|(?<=>) ?\[![\w-]+\][+-]?",  # the kind of a callout
    re.MULTILINE,
)
_WRAPPERS = [
    re.compile(pattern)
    for pattern in (
        r"\{~~(?:(?!\{~~|~>)[\s\S])*+~>(?P<words>(?:(?!\{~~)[\s\S])*?)~~\}",
        r"\{\+\+(?P<words>(?:(?!\{\+\+)[\s\S])*?)\+\+\}",
        r"\{==(?P<words>(?:(?!\{==)[\s\S])*?)==\}",
        r"(?<![=\w])==(?P<words>[^\s=][^=\n]*+)(?<=\S)==",
        r"\[(?P<words>[^\[\]]*)\]\{(?:[.#]|[\w-]+=)[^{}]*\}",  # Pandoc's span
        r"(?<=\))\{(?:[.#]|[\w-]+=)[^{}]*\}",  # and its attributes of a link or picture
    )
]
_HEADING_ATTRIBUTES = re.compile(r"^(?P<words>#.*) \{(?:-|[.#][^{}\n]*)\} *$", re.MULTILINE)
_CALLOUT_TITLE_END = re.compile(r"^> ?\[![\w-]+\].*(\n>?)", re.MULTILINE)
_BLOCK_TAG = re.compile(
    r"</?(?:details|summary|figure|figcaption|table|thead|tbody|tr|td|th|aside|header|footer|pre)(?: [^<>]*)?>"
)
_TABLE = re.compile(r"^(?=.*\|).*\n(?P<rule>(?=.*\|)(?=.*-)[ :|-]++$)(?:\n(?=.*\|).*)*", re.MULTILINE)
_DASH_BULLET = re.compile(r"[ \t]*(-)")
_ADDRESS = re.compile(r"[/#]|[.:]\w")
_NOT_PRINTED = ("dataview", "mermaid", "query", "{=")


def hide_markdown(text: str, path: Path) -> str:
    """Return a text of the same length, in which only the story and the normaliser's marks are left."""
    shown = hide_front_matter(with_plain_line_ends(text), path)
    _check_size(shown, path)
    # Each step sees the text without what the earlier ones hid.
    for step in (_comments, _extensions, _indentation, _commonmark, _tables):
        visible = TracingRewriter(shown)
        visible.sub(_NOT_IN_PLACE, "")
        characters = list(shown)
        for start, end, filler in step(visible.text):
            for place in visible.starts[start:end]:
                characters[place] = filler
        shown = "".join(characters)
    return shown


def _check_size(text: str, path: Path) -> None:
    """Refuse a text with too many marks: the parser returns all its events at once, and a mark can give several."""
    marks = sum(map(text.count, "\n[]<>*_`\\&")) + len(re.findall(r"(?<!\S)(?:[#+-]|\d+[.)])\s", text))
    if marks > _MOST_MARKS:
        raise ValueError(f"{path} has over {_MOST_MARKS:,} lines and Markdown marks; save it as .txt, or in chapters")


def _comments(text: str) -> Iterator[_Edit]:
    return _around_words(_COMMENTS, text, HIDDEN)


def _extensions(text: str) -> Iterator[_Edit]:
    for pattern in _WRAPPERS:
        yield from _around_words(pattern, text, HIDDEN_MARK)
    yield from _around_words(_HEADING_ATTRIBUTES, text, HIDDEN)
    yield from _around_words(_NOTES, text, HIDDEN)
    for title in _CALLOUT_TITLE_END.finditer(text):
        yield *title.span(1), _PARAGRAPH_END


def _around_words(pattern: re.Pattern[str], text: str, filler: str) -> Iterator[_Edit]:
    for match in pattern.finditer(text):
        start, end = match.span("words") if match.groupdict().get("words") else (match.end(), match.end())
        yield match.start(), start, filler
        yield end, match.end(), filler


def _indentation(text: str) -> Iterator[_Edit]:
    """Hide the indent of what CommonMark takes for code, because in a story it is prose, and may hold links."""
    if "\t" not in text and "    " not in text:
        return
    for kind, detail, start, end in _events(text):
        if kind == "Start" and detail == {"CodeBlock": "Indented"}:
            line_start = text.rfind("\n", 0, start) + 1
            for indent in re.finditer(r"(?m)^[ \t]+", text[line_start:end]):
                yield line_start + indent.start(), line_start + indent.end(), HIDDEN


def _commonmark(text: str) -> Iterator[_Edit]:
    """Hide the marks that lie between the parser's events, and the elements that are not story."""
    done = 0
    skipped_to = 0
    enclosing: list[str | None] = [None]  # what fills the marks directly inside each open element
    for kind, detail, start, end in _events(text):
        edge = end if kind == "End" else start
        if done < edge and skipped_to < edge:
            yield from _between_events(text, max(done, skipped_to), edge, enclosing[-1])
        done = max(done, start if kind == "Start" else end)
        if kind == "Start":
            enclosing.append(_filler_of_marks(detail))
        elif kind == "End":
            enclosing.pop()
        if start < skipped_to:
            continue
        if kind == "FootnoteReference" or (kind == "Start" and _is_left_out(detail)):
            skipped_to = end
            yield start, start + len(text[start:end].rstrip("\n")), HIDDEN
        elif kind == "Code":
            ticks = len(text[start:end]) - len(text[start:end].lstrip("`"))
            yield start, start + ticks, HIDDEN_MARK
            yield end - ticks, end, HIDDEN_MARK
        elif kind == "SoftBreak" and enclosing[-1] == HIDDEN_MARK:
            yield start, end, " "  # a link is put on one line, as an entry in a table of contents must be
        elif kind == "HardBreak" and text[start] == "\\":
            yield start, start + 1, HIDDEN
        elif kind == "Start" and detail == "Item" and (bullet := _DASH_BULLET.match(text, start)):
            yield *bullet.span(1), "*"  # the normaliser would take a dash for the start of speech
        elif kind == "Start" and _is_collapsed_link(detail):
            yield end, end + len("[]"), HIDDEN_MARK  # the parser leaves these out of the link's range
    yield from _between_events(text, max(done, skipped_to), len(text), None)


def _between_events(text: str, start: int, end: int, filler: str | None) -> Iterator[_Edit]:
    if filler:
        yield start, end, filler
        return
    if text[end - 1 : end] == "\\":  # an escape
        yield end - 1, end, HIDDEN_MARK
    # A link's definition gives no event. Without an address it is more likely a line of chat: "[Ann]: Hello."
    for definition in re.finditer(r"\[[^\[\]]*\]:\s*(\S+).*(?:\n +[\"'(].*)?", text[start:end]):
        if _ADDRESS.search(definition[1]):
            yield start + definition.start(), start + definition.end(), HIDDEN


def _filler_of_marks(element: Any) -> str | None:
    match element:
        case {"Link": {"link_type": "Shortcut", "dest_url": address}} if not _ADDRESS.search(address):
            return None
        case {"Link": _}:
            return HIDDEN_MARK
        case {"CodeBlock": {"Fenced": _}}:
            return _PARAGRAPH_END
    return None


def _is_collapsed_link(element: Any) -> bool:
    return "Link" in element and element["Link"]["link_type"] == "Collapsed"


def _is_left_out(element: Any) -> bool:
    match element:
        case {"Image": _} | {"FootnoteDefinition": _}:
            return True
        case {"CodeBlock": {"Fenced": language}}:
            return language.startswith(_NOT_PRINTED)
    return False


def _tables(text: str) -> Iterator[_Edit]:
    """Make each cell a paragraph. The parser would pad short rows, which a small file can turn into gigabytes."""
    for table in _TABLE.finditer(text):
        for edge in re.finditer(r"[|\n]", table[0]):
            yield table.start() + edge.start(), table.start() + edge.end(), _PARAGRAPH_END
        yield *table.span("rule"), HIDDEN
    for tag in _BLOCK_TAG.finditer(text):
        yield *tag.span(), _PARAGRAPH_END


def _events(text: str) -> Iterator[tuple[str, Any, int, int]]:
    """Yield each event's kind, details, start and end."""
    import pyromark

    # The parser counts bytes, so it gets one byte for each character.
    source = re.sub(r"[^\x00-\x7f]", "x", text.replace(_PARAGRAPH_END, "\n"))
    options = pyromark.Options.ENABLE_FOOTNOTES | pyromark.Options.ENABLE_WIKILINKS
    for event, place in pyromark.events_with_range(source, options=options):
        kind, detail = (event, None) if isinstance(event, str) else next(iter(event.items()))
        yield kind, detail, place["start"], place["end"]
