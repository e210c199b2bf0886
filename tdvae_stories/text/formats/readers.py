"""Read the stories of a file or a folder, in any format."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tdvae_stories.text.formats import corpora, documents, fountain, plain_text, rocstories, structured
from tdvae_stories.text.formats.detection import format_of
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.folders import story_files
from tdvae_stories.text.story import Numbered, Story

__all__ = ["numbered_stories", "read_stories", "story_files"]

_READERS: dict[str, Callable[[TextFile], Iterator[Numbered]]] = {
    "writingprompts": corpora.read_writingprompts,
    "rocstories": rocstories.read_table,
    "csv": rocstories.read_table,
    "cmu_books": partial(corpora.read_summaries, columns=7),
    "cmu_movies": partial(corpora.read_summaries, columns=2),
    "cbt": corpora.read_childrens_books,
    "jsonl": structured.read_json_lines,
    "json": structured.read_json,
    "parquet": structured.read_parquet,
    "docx": documents.read_docx,
    "rtf": documents.read_rtf,
    "html": documents.read_html,
    "fountain": fountain.read_fountain,
    "text": plain_text.read_text,
}


def read_stories(path: str | Path, *, format: str | None = None, encoding: str = "utf-8") -> Iterator[Story]:
    """Lazily read the stories of a file, or of a folder and those below it. Stories with no words are left out.

    Args:
        path: A file, gzipped or not, or a folder. A text file or a document is one story.
        format: writingprompts, rocstories, csv, cmu_books, cmu_movies, cbt, jsonl, json, parquet, docx, rtf, html,
            fountain or text. By default each file's name or first lines tell.
        encoding: For text that is not UTF-8.
    """
    return (story for _, story in numbered_stories(path, format=format, encoding=encoding) if story.sentences)


def numbered_stories(path: str | Path, *, format: str | None = None, encoding: str = "utf-8") -> Iterator[Numbered]:
    """`read_stories` with the empty stories kept, and each story's line or row in its file."""
    if format is not None and format not in _READERS:
        raise ValueError(f"unknown format {format!r}; choose from {', '.join(_READERS)}")
    files = [TextFile(file, encoding) for file in story_files(path)]
    return (numbered for file in files for numbered in _READERS[format or format_of(file)](file))
