"""One story, from whatever a user holds: a string, a list of sentences, a file or a folder of chapters."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, islice
from pathlib import Path

from tdvae_stories.text.formats.detection import why_unread
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.folders import TABLES, choose_stories, files_below, stem, story_files
from tdvae_stories.text.formats.readers import read_stories
from tdvae_stories.text.sentences import Text, as_sentences, story_from
from tdvae_stories.text.story import Story

_BETWEEN_FILES = "\n\n"
_MANUSCRIPTS = (".pdf", ".doc", ".odt", ".pages", ".html", ".htm")


def as_story(text: Text | Story | Path) -> Story:
    """A story with spans and at least one sentence.

    Args:
        text: Running text, a list of sentences, a `Story`, or a `Path` for `read_draft`. A list is taken as split, and
            its spans refer to its strings joined by one space.
    """
    if isinstance(text, Path):
        story = read_draft(text)
    elif isinstance(text, str):
        story = story_from(text)
    elif isinstance(text, Story):
        story = text if len(text.spans) == len(text.sentences) else _joined(text, text.sentences)
    else:
        given = list(text)
        story = _joined(Story(as_sentences(given)), given)
    if not story.sentences:
        raise ValueError("the text is empty: it holds no sentence")
    return story


def read_draft(path: str | Path, *, encoding: str = "utf-8") -> Story:
    """Read one story from a file, or from a folder whose files are its chapters, in natural order.

    Args:
        path: A file in any format of `read_stories`, or a folder. A file of several stories is an error.
        encoding: For text that is not UTF-8.

    Returns:
        A story whose `text` is exactly that of a plain-text, Markdown or Fountain file, and is otherwise the
        extracted text. A folder's texts are joined by a blank line. `locate` finds an offset's file and line.
    """
    path = Path(path).expanduser()
    is_folder = path.is_dir()
    parts = {}
    for file in _chapter_files(path) if is_folder else [path]:
        stories = list(islice(read_stories(file, encoding=encoding), 2))
        if len(stories) > 1:
            raise ValueError(f"{file} holds more than one story; pass one, or use `read_stories` in Python")
        if stories:
            parts[file.relative_to(path).as_posix() if is_folder else file.name] = as_story(stories[0])
    if not parts:
        raise ValueError(f"{path} is empty: it holds no sentence")
    return _bound_together(parts)


def _chapter_files(folder: Path) -> list[Path]:
    found = [TextFile(file) for file in files_below(folder)]
    # A table beside the chapters is a list of characters or the like.
    if not (chapters := choose_stories([file for file in found if file.suffix not in TABLES])):
        return story_files(folder)
    stems = set(map(stem, chapters))
    for file in found:
        if file.suffix in _MANUSCRIPTS and stem(file) not in stems:
            problem = why_unread(file) or "a web page among other files"
            warnings.warn(f"left out {file.path}, which is {problem}", stacklevel=3)
    return [file.path for file in chapters]


def _bound_together(parts: dict[str, Story]) -> Story:
    first = next(iter(parts.values()))
    book = Story([], first.prompt, text=_BETWEEN_FILES.join(part.text for part in parts.values()))
    offset = 0
    for name, part in parts.items():
        count, scene_starts = len(book.sentences), set(part.scene_starts)
        if count and (prose := set(range(len(part.sentences))).difference(part.headings)):
            scene_starts.add(min(prose))
        book.files.append((name, offset))
        book.sentences.extend(part.sentences)
        book.spans.extend((offset + start, offset + end) for start, end in part.spans)
        book.paragraph_starts.extend(count + index for index in part.paragraph_starts)
        book.scene_starts.extend(count + index for index in sorted(scene_starts))
        book.headings.extend(count + index for index in part.headings)
        offset += len(part.text) + len(_BETWEEN_FILES)
    return book


def _joined(story: Story, pieces: Sequence[str]) -> Story:
    starts = accumulate((len(piece) + 1 for piece in pieces), initial=0)
    spans = [(start, start + len(piece)) for piece, start in zip(pieces, starts, strict=False)]
    return replace(story, text=" ".join(pieces), spans=spans, files=[])
