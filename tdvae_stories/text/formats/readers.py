"""Read the stories of a file or a folder, in any format."""

import hashlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from more_itertools import map_reduce

from tdvae_stories.text.formats import (
    corpora,
    fountain,
    open_document,
    parquet,
    plain_text,
    rocstories,
    rtf,
    structured,
    web_page,
    word,
)
from tdvae_stories.text.formats.detection import DRAFT_SUFFIXES, RECORD_SUFFIXES, format_of
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.folders import list_files, story_files
from tdvae_stories.text.story import Numbered, Story

__all__ = ["numbered_stories", "read_stories", "stories_by_file", "story_files"]

_READERS: dict[str, Callable[[TextFile], Iterator[Numbered]]] = {
    "writingprompts": corpora.read_writingprompts,
    "rocstories": rocstories.read_table,
    "csv": rocstories.read_table,
    "cmu_books": partial(corpora.read_summaries, columns=7),
    "cmu_movies": partial(corpora.read_summaries, columns=2),
    "cbt": corpora.read_childrens_books,
    "jsonl": structured.read_json_lines,
    "json": structured.read_json,
    "parquet": parquet.read_parquet,
    "docx": word.read_word,
    "odt": open_document.read_open_document,
    "rtf": rtf.read_rtf,
    "html": web_page.read_html,
    "fountain": fountain.read_fountain,
    "markdown": plain_text.read_markdown,
    "text": plain_text.read_text,
}
_MOST_NAMES = 20


def read_stories(path: str | Path, *, format: str | None = None, encoding: str = "utf-8") -> Iterator[Story]:
    """Lazily read the stories of a file, or of a folder and those below it. Stories with no words are left out.

    Args:
        path: A file, gzipped or not, or a folder. A text file or a document is one story. A warning names the files
            of a folder that are left out.
        format: writingprompts, rocstories, csv, cmu_books, cmu_movies, cbt, jsonl, json, parquet, docx, odt, rtf, html,
            fountain, markdown or text. By default each file's name or first lines tell.
        encoding: The encoding of text that is not UTF-8.
    """
    return (story for _, story in numbered_stories(path, format=format, encoding=encoding) if story.sentences)


def numbered_stories(path: str | Path, *, format: str | None = None, encoding: str = "utf-8") -> Iterator[Numbered]:
    """Read as `read_stories` does, but keep the empty stories, and give each story's line or row in its file."""
    files = stories_by_file(path, format=format, encoding=encoding)
    return (numbered for _, stories in files for numbered in stories)


def stories_by_file(
    path: str | Path, *, format: str | None = None, encoding: str = "utf-8", as_chapters: bool = False
) -> list[tuple[Path, Iterator[Numbered]]]:
    """Return each file with its stories, which are to be read in turn.

    Files whose names differ only in the suffix may be exports of one another, so a story that they share is read once.
    """
    if format is not None and format not in _READERS:
        raise ValueError(f"unknown format {format!r}; choose from {', '.join(_READERS)}")
    listing = list_files(path, as_chapters=as_chapters)
    _warn_of(listing.left_out, Path(path).expanduser())

    def read(file: TextFile) -> Iterator[Numbered]:
        yield from _READERS[format or format_of(file)](file)

    namesakes = map_reduce((TextFile(found, encoding) for found in listing.files), lambda file: file.stem)
    stories = []
    for files in namesakes.values():
        if len(files) == 1:
            stories.append((files[0].path, read(files[0])))
            continue
        seen: set[bytes] = set()
        files.sort(key=lambda file: (DRAFT_SUFFIXES + RECORD_SUFFIXES).index(file.suffix))
        stories += [(file.path, _without_copies(read(file), seen)) for file in files]
    return stories


def _without_copies(stories: Iterator[Numbered], seen: set[bytes]) -> Iterator[Numbered]:
    """Drop the stories that are in `seen`, and at the end add this file's to it."""
    found: set[bytes] = set()
    for number, story in stories:
        headings = set(story.headings)
        prose = [sentence for index, sentence in enumerate(story.sentences) if index not in headings]
        # An export may gain a title, or lose the marks of its headings.
        digests = {_digest(story.sentences), _digest(prose or story.sentences)}
        if seen.isdisjoint(digests):
            yield number, story
        found |= digests
    seen |= found


def _digest(sentences: list[str]) -> bytes:
    return hashlib.sha256("".join(filter(str.isalnum, "".join(sentences))).encode()).digest()


def _warn_of(left_out: dict[Path, str], folder: Path) -> None:
    for problem, paths in map_reduce(left_out, left_out.get).items():
        names = [path.relative_to(folder).as_posix() for path in paths]
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        subject = "it" if len(names) == 1 else "each"
        warnings.warn(
            f"left out {', '.join(names[:_MOST_NAMES])}{more} in {folder}: {subject} is {problem}", stacklevel=1
        )
