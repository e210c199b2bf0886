"""Screenplays in Fountain (fountain.io). What would not be printed is skipped in place."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.headings import is_scene_heading
from tdvae_stories.text.sentences import HIDDEN, hide, story_from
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
_FORCED_HEADING = re.compile(r"^\0?\.(?=\w)", re.MULTILINE)
_CUE = re.compile(
    r"^(?<![^\n\0]\n)(?<![^\n]\0\n)[ \t]*+(?:@.*|(?=.*[A-Z])[^a-z\n(]+(?:\(.*)?)\n(?=[ \t]*[^\s\0])", re.MULTILINE
)


def read_fountain(file: TextFile) -> Iterator[Numbered]:
    text = "".join(file.exact_lines())
    shown = text.replace("\ufeff", HIDDEN).replace("\r\n", HIDDEN + "\n").replace("\r", "\n")
    forced = {match.end() for match in _FORCED_HEADING.finditer(shown)}
    cue_ends = {match.end() - 1 for match in _CUE.finditer(shown)}
    for pattern in _UNPRINTED:
        shown = pattern.sub(hide, shown)
    # A character's name is no part of the first sentence of their speech.
    story = story_from(text, shown=re.sub("\n", lambda end: "\u2029" if end.start() in cue_ends else "\n", shown))

    # Names and transitions are in capitals too, but only a scene heading opens a scene.
    headings = [i for i, line in enumerate(story.sentences) if is_scene_heading(line) or story.spans[i][0] in forced]
    scene_starts = sorted({index + 1 for index in headings} - {*headings, len(story.sentences)})
    yield None, replace(story, headings=headings, scene_starts=scene_starts)
