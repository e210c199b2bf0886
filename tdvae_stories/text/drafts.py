"""One story, from whatever a user holds: a string, a list of sentences, a file or a folder of chapters."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from tdvae_stories.text.files import TextFile
from tdvae_stories.text.sentences import Text, as_sentences, story_from
from tdvae_stories.text.story import Story


def as_story(text: Text | Story | Path) -> Story:
    """A story with spans and at least one sentence.

    Args:
        text: Running text, a list of sentences, a `Story`, or a `Path` for `read_draft`. A list is taken as split, and
            its spans refer to its strings joined by one space.
    """
    if isinstance(text, Path):
        story = story_from("".join(TextFile(text).lines()))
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


def _joined(story: Story, pieces: Sequence[str]) -> Story:
    starts = accumulate((len(piece) + 1 for piece in pieces), initial=0)
    spans = [(start, start + len(piece)) for piece, start in zip(pieces, starts, strict=False)]
    return replace(story, text=" ".join(pieces), spans=spans)
