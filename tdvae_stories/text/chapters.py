"""Choose the headings and files that start a story's chapters."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from more_itertools import consecutive_groups

from tdvae_stories.text.headings import is_division, is_numeral, is_scene_heading

_LEVEL = re.compile(r"\s*(#+)|.*\n(?:(=)|-)[=-]+\s*$", re.DOTALL)


def find_chapters(sentences: Sequence[str], headings: dict[int, str], files: dict[int, str]) -> list[tuple[str, int]]:
    """Return each chapter's title and first sentence.

    Args:
        sentences: The story.
        headings: Each heading's index, and its text before normalising.
        files: The index of the first sentence of each file that is a chapter, and the file's name.
    """
    chosen = _chapter_headings(sentences, headings)
    chapters = {}
    # Of headings in a row, such as a book's title, "Part One" and "Chapter 1", the last that qualifies is the title.
    for run in map(list, consecutive_groups(headings)):
        titles = [index for index in run if index in chosen]
        named = [index for index in titles if is_division(sentences[index])] or titles
        if file_starts := [index for index in run if index in files]:
            chapters[file_starts[-1]] = sentences[named[-1] if named else file_starts[-1]]
        elif named:
            chapters[named[-1]] = sentences[named[-1]]
    for index, name in files.items():
        chapters.setdefault(index, PurePosixPath(name.removesuffix(".gz")).stem)
    return [(title, index) for index, title in sorted(chapters.items())]


def _chapter_headings(sentences: Sequence[str], headings: dict[int, str]) -> set[int]:
    """Choose named divisions and the headings of their level, else the top level that recurs, else bare numerals."""
    levels = {
        index: _level(source)
        for index, source in headings.items()
        if not is_scene_heading(sentences[index]) and not sentences[index].lower().startswith("scene ")
    }
    named = {index for index in levels if is_division(sentences[index])}
    counts = Counter(filter(None, levels.values()))
    top = min(counts, key=lambda level: (counts[level] == 1, level), default=0)
    wanted = ({levels[index] for index in named} or {top}) - {0}
    marked = {index for index, level in levels.items() if level in wanted}
    numerals = {index for index in levels if is_numeral(sentences[index])}
    return numerals if not named and len(numerals) > len(marked) else named | marked


def _level(source: str) -> int:
    """Return a Markdown heading's level, or 0."""
    match = _LEVEL.match(source)
    if not match:
        return 0
    if match[1]:
        return len(match[1])
    return 1 if match[2] else 2
