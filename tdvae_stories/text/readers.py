"""Find a corpus's files, tell their formats, and read their stories."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from tdvae_stories.text import formats, rocstories
from tdvae_stories.text.files import TextFile
from tdvae_stories.text.records import find_header
from tdvae_stories.text.story import Story

_READERS: dict[str, Callable[[TextFile], Iterator[Story]]] = {
    "writingprompts": formats.read_writingprompts,
    "rocstories": rocstories.read_table,
    "csv": rocstories.read_table,
    "cmu_books": partial(formats.read_summaries, columns=7),
    "cmu_movies": partial(formats.read_summaries, columns=2),
    "cbt": formats.read_childrens_books,
    "jsonl": formats.read_json_lines,
    "text": formats.read_text,
}
_FORMAT_OF_SUFFIX = {".wp_target": "writingprompts", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_SUFFIXES_IN_FOLDERS = (*_FORMAT_OF_SUFFIX, ".tsv", ".txt", ".text", ".utf8", ".md", ".markdown", ".fountain")


def read_stories(path: str | Path, *, format: str | None = None, encoding: str = "utf-8") -> Iterator[Story]:
    """Lazily read the stories of a file, or of a folder and those below it. Stories with no words are left out.

    Args:
        path: A file, gzipped or not, or a folder. A text or Markdown file is one story.
        format: writingprompts, rocstories, csv, cmu_books, cmu_movies, cbt, jsonl or text. By default each file's name
            or first lines tell.
        encoding: For text that is not UTF-8.
    """
    if format is not None and format not in _READERS:
        raise ValueError(f"unknown format {format!r}; choose from {', '.join(_READERS)}")
    files = [TextFile(file, encoding) for file in story_files(path)]
    return (story for file in files for story in _READERS[format or _format_of(file)](file) if story.sentences)


def story_files(path: str | Path) -> list[Path]:
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"no such file or folder: {path}")
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if TextFile(file).name.endswith(_SUFFIXES_IN_FOLDERS)
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise ValueError(f"{path} holds no story files ({', '.join(_SUFFIXES_IN_FOLDERS)})")
    return files


def _format_of(file: TextFile) -> str:
    suffix = Path(file.name).suffix
    if suffix in _FORMAT_OF_SUFFIX:
        return _FORMAT_OF_SUFFIX[suffix]
    if suffix == ".wp_source":
        raise ValueError(f"{file.path} holds prompts; pass the .wp_target file beside it")
    head = [line for _, line in islice(file.filled_lines(), 5)] or [""]
    if head[0].startswith(formats.BOOK_TITLE) or re.fullmatch(r"cbt_(train|valid|test)\.txt", file.name):
        return "cbt"
    if re.match(r"\d+\t/m/", head[0]) or file.name == "booksummaries.txt":
        return "cmu_books"
    if all(re.fullmatch(r"\d{2,}\t[^\t]+", line) for line in head) or file.name == "plot_summaries.txt":
        return "cmu_movies"
    if suffix == ".json" or re.match(r'\s*\{\s*"[^"]*"\s*:', head[0]):
        return "jsonl"
    if suffix == ".tsv" or any(find_header(line, rocstories.has_sentence_columns) for line in head):
        return "csv"
    return "text"
