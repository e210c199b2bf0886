"""Make one story from whatever a user holds: a string, a list of sentences, a file or a folder of chapters."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, islice
from pathlib import Path

from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.readers import stories_by_file
from tdvae_stories.text.normaliser import SURROGATE
from tdvae_stories.text.sentences import Text, as_sentences, story_from
from tdvae_stories.text.story import Story

_BETWEEN_FILES = "\n\n"


def as_story(text: Text | Story | Path) -> Story:
    """Return a story with spans and at least one sentence.

    Args:
        text: Running text, a list of sentences, a `Story`, or a `Path` for `read_draft`. A list is taken as split, and
            its spans refer to its strings joined by one space.
    """
    if isinstance(text, Path):
        story = read_draft(text)
    elif isinstance(text, str):
        story = story_from(text)
    elif isinstance(text, Story):
        for number, sentence in enumerate(text.sentences, 1):
            if SURROGATE.search(sentence):
                raise ValueError(f"sentence {number} holds half of a surrogate pair, which is not text")
        story = text if len(text.spans) == len(text.sentences) else _joined(text, text.sentences)
    else:
        given = list(text)
        story = _joined(Story(as_sentences(given)), given)
    if not story.sentences:
        raise ValueError("the text is empty: it holds no sentence")
    return story


def read_draft(path: str | Path, *, encoding: str = "utf-8") -> Story:
    """Read one story from a file, or from a folder whose files are its chapters, in reading order.

    Args:
        path: A file in any format of `read_stories`, or a folder. A file of several stories is an error.
        encoding: The encoding of text that is not UTF-8.

    Returns:
        A story whose `text` is exactly that of a plain-text, Markdown or Fountain file, and is otherwise the
        extracted text. A folder's texts are joined by a blank line. `locate` finds an offset's file and line.
    """
    path = Path(path).expanduser()
    is_folder = path.is_dir()
    parts = {}
    first_of_name: dict[Path, Path] = {}
    for file, numbered in stories_by_file(path, encoding=encoding, as_chapters=True):
        stories = list(islice((story for _, story in numbered if story.sentences), 2))
        if len(stories) > 1:
            raise ValueError(f"{file} holds more than one story; pass one, or use `read_stories` in Python")
        if not stories:
            continue
        parts[file.relative_to(path).as_posix() if is_folder else file.name] = as_story(stories[0])
        namesake = first_of_name.setdefault(TextFile(file).stem, file)
        if namesake != file:
            warnings.warn(f"{namesake} and {file.name} differ, so both are read; move one if it is old", stacklevel=2)
    if not parts:
        raise ValueError(f"{path} is empty: it holds no sentence")
    return _bound_together(parts)


def _bound_together(parts: dict[str, Story]) -> Story:
    first = next(iter(parts.values()))
    book = Story([], first.prompt, text=_BETWEEN_FILES.join(part.text for part in parts.values()))
    offset = 0
    for name, part in parts.items():
        count = len(book.sentences)
        scene_starts = set(part.scene_starts)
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
    return replace(story, text=SURROGATE.sub("\ufffd", " ".join(pieces)), spans=spans, files=[])
