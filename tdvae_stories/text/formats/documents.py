"""What the readers of Word, OpenDocument, RTF and HTML share. Each writes out what is shown, with Markdown headings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tdvae_stories.text.formats.contents import hide_contents
from tdvae_stories.text.formats.gutenberg import hide_gutenberg
from tdvae_stories.text.sentences import story_from
from tdvae_stories.text.story import Story

SCENE_BREAK = "* * *"
_HEADING_STYLE = re.compile(r"heading ?([1-9])|title|subtitle|chapter ?(?:title|heading)", re.IGNORECASE)
_CONTENTS_STYLE = re.compile(r"(?:toc|contents) ?(?:\d+|heading)", re.IGNORECASE)
_DEEPEST_HEADING = 6
_MOST_ANCESTORS = 20


@dataclass(frozen=True)
class Style:
    """A word processor's style. A value of None is inherited from its parent."""

    parent: str | None = None
    is_hidden: bool | None = None
    heading_level: int | None = None
    """The heading level, from 1. It is 0 for prose."""


def inherit(styles: dict[str, Style]) -> dict[str, Style]:
    """Fill in what each style leaves to its ancestors."""

    def filled(style: Style) -> Style:
        for _ in range(_MOST_ANCESTORS):  # a damaged file's styles may form a ring
            if style.parent is None or style.parent not in styles:
                break
            parent = styles[style.parent]
            is_hidden = parent.is_hidden if style.is_hidden is None else style.is_hidden
            level = parent.heading_level if style.heading_level is None else style.heading_level
            style = Style(parent.parent, is_hidden, level)
        return style

    return {name: filled(style) for name, style in styles.items()}


def named_style(name: str) -> Style:
    """Return what a built-in style's name says: that it is a heading, or that it is part of a table of contents."""
    if heading := _HEADING_STYLE.fullmatch(name):
        return Style(heading_level=int(heading[1] or 1))
    return Style(is_hidden=True if _CONTENTS_STYLE.fullmatch(name) else None)


def paragraph_text(text: str, heading_level: int | None = None) -> str:
    if heading_level and text.strip():
        return "#" * min(heading_level, _DEEPEST_HEADING) + " " + " ".join(text.split())
    return "\n".join(line.strip() for line in text.strip().split("\n"))


def join_paragraphs(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, paragraphs))


def document_story(text: str) -> Story:
    return story_from(text, shown=hide_contents(hide_gutenberg(text)))
