"""One reader for each corpus format that is not a table."""

import re
from collections.abc import Iterator
from itertools import repeat, zip_longest
from pathlib import Path

from tdvae_stories.text.files import TextFile
from tdvae_stories.text.records import json_records
from tdvae_stories.text.sentences import one_line, split_sentences, story_from
from tdvae_stories.text.story import Story

BOOK_TITLE = "_BOOK_TITLE_"
_PROMPT_TAG = re.compile(r"^\[ ?[A-Za-z]{2} ?\] ?")
_WIKI_DEBRIS = re.compile(r"\{\{[^{}]{0,300}\}\}|\{\{\w*|\[\[|\]\]|</?ref\b[^<>]{0,200}>")
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n(?:[ -] .*\n)*)+---\n")
_GUTENBERG_BOUND = re.compile(r"^\*\*\* ?(?:START|END) OF TH(?:E|IS) PROJECT GUTENBERG.*$", re.MULTILINE)


def read_text(file: TextFile) -> Iterator[Story]:
    """The whole file as one story, less Markdown's front matter and Project Gutenberg's licence."""
    parts = _GUTENBERG_BOUND.split(_FRONT_MATTER.sub("", "".join(file.lines())))
    yield story_from("\n\n".join(parts[1:-1] if len(parts) > 2 else parts))


def read_json_lines(file: TextFile) -> Iterator[Story]:
    for number, record in json_records(file):
        fields = [name for name in ("sentences", "text", "story") if name in record]
        if not fields:
            raise file.error(number, f"expected a field called text, story or sentences, found {', '.join(record)}")
        body, prompt = next(filter(None, map(record.get, fields)), ""), record.get("prompt") or ""
        if isinstance(body, str):
            sentences = split_sentences(body)
        elif isinstance(body, list) and all(isinstance(sentence, str) for sentence in body):
            sentences = list(filter(None, map(one_line, body)))
        else:
            raise file.error(number, "the story should be a string or a list of strings")
        if not isinstance(prompt, str):
            raise file.error(number, "the prompt should be a string")
        yield Story(sentences, one_line(prompt) or None)


def prompts_path(stories: Path) -> Path | None:
    """The `.wp_source` file beside a `.wp_target`, gzipped or not."""
    stem = stories.name.lower().removesuffix(".gz").removesuffix(".wp_target")
    names = (f"{stem}.wp_source", f"{stem}.wp_source.gz")
    return min((path for path in stories.parent.iterdir() if path.name.lower() in names), default=None)


def read_writingprompts(file: TextFile) -> Iterator[Story]:
    path = prompts_path(file.path)
    prompts = TextFile(path, file.encoding).lines() if path else repeat("")
    lines = zip_longest(file.lines(), prompts) if path else zip(file.lines(), prompts, strict=False)
    for number, (story, prompt) in enumerate(lines, 1):
        if (story is None or prompt is None) and (story or prompt or "").strip():
            raise file.error(number, f"the stories and the prompts in {path} differ in number")
        yield Story(split_sentences(story or ""), _PROMPT_TAG.sub("", one_line(prompt or "")) or None)


def read_summaries(file: TextFile, columns: int) -> Iterator[Story]:
    """CMU's tab-separated summaries. They are not quoted, so a CSV reader would merge rows at a stray quote."""
    for number, line in file.filled_lines():
        cells = line.split("\t", columns - 1)
        if len(cells) < columns:
            raise file.error(number, f"expected {columns} tab-separated fields, found {len(cells)}")
        yield Story(split_sentences(_WIKI_DEBRIS.sub("", cells[-1])))


def read_childrens_books(file: TextFile) -> Iterator[Story]:
    """One story a book. Its lines are split again, because the corpus cuts speech tags from their speech."""
    lines: list[str] = []
    for _, line in file.filled_lines():
        if line.startswith(BOOK_TITLE):
            yield Story(split_sentences(" ".join(lines)))
            lines = []
        else:
            lines.append(f"\n\n{one_line(line)}\n\n" if line.startswith("CHAPTER") else one_line(line))
    yield Story(split_sentences(" ".join(lines)))
