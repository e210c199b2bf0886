"""Read a screenplay in Fountain (fountain.io). What would not be printed is hidden in place."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.headings import is_scene_heading
from tdvae_stories.text.hidden import hide, with_plain_line_ends
from tdvae_stories.text.sentences import one_line, story_from
from tdvae_stories.text.story import Numbered

_UNPRINTED = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"\A\0?(?i:title|credit|authors?|source|draft date|date|contact|copyright|notes):.*(?:\n.*[^\s\0].*)*",
        r"/\*(?:(?!/\*)[\s\S])*?\*/|\[\[(?:(?!\[\[)[\s\S])*?\]\]",  # the boneyard, and notes
        r"^[ \t\0]*[=#].*",  # synopses, page breaks and sections
        r"^[ \t\0]*(?:[!@~>]|\.(?=\w))|(?:[<^]|#[\w.-]+#)(?=[ \t\0]*$)",  # forcing marks, and scene numbers
    )
]
_AFTER_BLANK_LINE = r"^(?<![^\n\0]\n)(?<![^\n]\0\n)"
_HEADING = re.compile(
    rf"^\0?\.\w.*|{_AFTER_BLANK_LINE}[ \t\0]*+(?i:int|ext|est|int\.?/ext|i/e)[. ].*+(?!\n[ \t]*[^\s\0])", re.MULTILINE
)
_CUE = re.compile(rf"{_AFTER_BLANK_LINE}[ \t]*+(?:@.*|(?=.*[A-Z])[^a-z\n(]+(?:\(.*)?)\n(?=[ \t]*[^\s\0])", re.MULTILINE)


def read_fountain(file: TextFile) -> Iterator[Numbered]:
    text = "".join(file.exact_lines())
    shown = with_plain_line_ends(text)
    heading_spans = [match.span() for match in _HEADING.finditer(shown)]
    # A character's name is no part of the first sentence of their speech, and nor is a heading part of the action.
    paragraph_ends = {match.end() - 1 for match in _CUE.finditer(shown)} | {end for _, end in heading_spans}
    for pattern in _UNPRINTED:
        shown = pattern.sub(hide, shown)
    heading_lines = {one_line(shown[start:end]) for start, end in heading_spans}

    def is_heading(line: str) -> bool:
        return line in heading_lines or is_scene_heading(line)

    shown = re.sub("\n", lambda end: "\u2029" if end.start() in paragraph_ends else "\n", shown)
    story = story_from(text, shown=shown, is_labelled=is_heading)

    # Names and transitions are in capitals too, but only a scene heading opens a scene.
    headings = [index for index in story.headings if is_heading(story.sentences[index])]
    scene_starts = sorted({index + 1 for index in headings} - {*headings, len(story.sentences)})
    yield None, replace(story, headings=headings, scene_starts=scene_starts)
