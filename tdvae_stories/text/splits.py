"""Keep training and held-out stories apart."""

import hashlib
from collections.abc import Iterable

from tdvae_stories.text.story import Story

SPLITS = ("train", "validation", "test")
_TELLING_SENTENCE = 60  # characters: shorter sentences recur by chance


def split_of(story: Story, seed: int) -> str:
    """80/10/10 by a hash, so a story keeps its split as a corpus grows. Stories of one prompt stay together."""
    key = _letters(story.prompt or "") or " ".join(story.sentences)
    tenth = int.from_bytes(hashlib.sha256(f"{seed} {key}".encode()).digest()[:8]) % 10
    return SPLITS[max(0, tenth - 7)]


class HeldOut:
    """`story in HeldOut(stories)`: it has the prompt of one of them, or two of their long sentences."""

    def __init__(self, stories: Iterable[Story]) -> None:
        self._prompts: set[str] = set()
        self._sentences: set[str] = set()
        for story in stories:
            self._prompts.add(_letters(story.prompt or ""))
            self._sentences.update(sentence for sentence in story.sentences if len(sentence) > _TELLING_SENTENCE)
        self._prompts.discard("")

    def __contains__(self, story: Story) -> bool:
        return _letters(story.prompt or "") in self._prompts or len(self._sentences.intersection(story.sentences)) > 1


def _letters(prompt: str) -> str:
    """Corpora differ in a prompt's case and punctuation."""
    return "".join(filter(str.isalnum, prompt.lower()))
