"""Read the formats of published corpora: WritingPrompts, CMU's summaries and the Children's Book Test."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.sentences import one_line, story_from
from tdvae_stories.text.story import Numbered

BOOK_TITLE = "_BOOK_TITLE_"
_PROMPT_TAG = re.compile(r"^\[ ?[A-Za-z]{2} ?\] ?")
_WIKI_DEBRIS = re.compile(r"\{\{[^{}]{0,300}\}\}|\{\{\w*|\[\[|\]\]|</?ref\b[^<>]{0,200}>")


def prompts_path(stories: Path) -> Path | None:
    """Return the `.wp_source` file beside a `.wp_target`, gzipped or not."""
    stem = stories.name.lower().removesuffix(".gz").removesuffix(".wp_target")
    names = (f"{stem}.wp_source", f"{stem}.wp_source.gz")
    return min((path for path in stories.parent.iterdir() if path.name.lower() in names), default=None)


def read_writingprompts(file: TextFile) -> Iterator[Numbered]:
    path = prompts_path(file.path)
    prompts = TextFile(path, file.encoding).lines() if path else ()
    for number, (story, prompt) in enumerate(zip_longest(file.lines(), prompts), 1):
        if path and (story is None or prompt is None) and (story or prompt or "").strip():
            raise file.error(number, f"the stories and the prompts in {path} differ in number")
        yield number, story_from(story or "", _PROMPT_TAG.sub("", one_line(prompt or "")) or None)


def read_summaries(file: TextFile, columns: int) -> Iterator[Numbered]:
    """Read CMU's tab-separated summaries. They are not quoted, so a CSV reader would merge rows at a stray quote."""
    for number, line in file.filled_lines():
        cells = line.split("\t", columns - 1)
        if len(cells) < columns:
            raise file.error(number, f"expected {columns} tab-separated fields, found {len(cells)}")
        yield number, story_from(_WIKI_DEBRIS.sub("", cells[-1]))


def read_childrens_books(file: TextFile) -> Iterator[Numbered]:
    """Read one story a book. Its lines are split again, because the corpus cuts speech tags from their speech."""
    lines: list[str] = []
    title_line = None
    for number, line in file.filled_lines():
        if line.startswith(BOOK_TITLE):
            if lines or title_line:
                yield title_line, story_from(" ".join(lines))
            lines = []
            title_line = number
        else:
            lines.append(f"\n\n{one_line(line)}\n\n" if line.startswith("CHAPTER") else one_line(line))
    yield title_line, story_from(" ".join(lines))
