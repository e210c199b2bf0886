"""Keep training and held-out stories apart."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from tdvae_stories.text.story import Story
from tdvae_stories.text.words import ngrams

SPLITS = ("train", "validation", "test")
_TELLING_LENGTH = 60  # characters: shorter text recurs by chance
_TELLING_RUN = 40  # letters in consecutive sentences
_LEAST_TRAINING_SHARE = 0.5
_LEAST_VALIDATION_SHARE = 0.01


def split_of(story: Story, seed: int) -> str:
    """Assign a story to train, validation or test (80/10/10) by a hash.

    A story therefore keeps its split as a corpus grows. Stories with the same prompt share a split.
    """
    key = _letters(story.prompt or "") or " ".join(story.sentences)
    tenth = int.from_bytes(hashlib.sha256(f"{seed} {key}".encode()).digest()[:8]) % 10
    return SPLITS[max(0, tenth - 7)]


def stories_in_split(stories: Iterable[Story], split: str, seed: int) -> Iterator[Story]:
    """Yield the stories that a training run with this seed had in `split`."""
    sentences: Counter[str] = Counter()
    for story in stories:
        found = split_of(story, seed)
        sentences[found] += len(story.sentences)
        if found == split:
            yield story
    if not sentences[split]:
        raise ValueError(f"no story of the corpus falls in its {split} split; see --split")
    if split != "train" and sentences["train"] <= _LEAST_TRAINING_SHARE * sentences.total():
        raise ValueError(f"the corpus is too small or uneven to have had whole stories held out for {split}")


def rebalanced(splits: Sequence[int], lengths: Sequence[int]) -> list[int]:
    """Mend the splits of a corpus's blocks, given as indices into `SPLITS`, where the hash has made them useless.

    If too little would train, as with one novel, all of it does. If too little would validate, the last tenth of the
    training text does.
    """

    def share(split: int) -> float:
        return sum(length for found, length in zip(splits, lengths, strict=True) if found == split) / sum(lengths)

    splits = list(splits) if share(0) > _LEAST_TRAINING_SHARE else [0] * len(splits)
    if share(1) < _LEAST_VALIDATION_SHARE:
        moved = 0
        for block in reversed([block for block, split in enumerate(splits) if split == 0]):
            if moved >= sum(lengths) / 10 or moved + lengths[block] >= sum(lengths) / 2:
                break
            splits[block] = 1
            moved += lengths[block]
    return splits


class HeldOut:
    """A test for overlap with held-out stories.

    `story in HeldOut(stories)` is true if it shares a prompt, a passage or two long sentences with them.
    """

    def __init__(self, stories: Iterable[Story]) -> None:
        self._prompts: set[str] = set()
        self._passages: set[str] = set()
        self._sentences: set[str] = set()
        for story in stories:
            self._prompts.add(_letters(story.prompt or ""))
            self._passages.update(_passages(story))
            self._sentences.update(sentence for sentence in story.sentences if len(sentence) > _TELLING_LENGTH)
        self._prompts.discard("")

    def __contains__(self, story: Story) -> bool:
        return (
            _letters(story.prompt or "") in self._prompts
            or len(self._sentences.intersection(story.sentences)) > 1
            or (bool(self._passages) and not self._passages.isdisjoint(_passages(story)))
        )


def _passages(story: Story) -> Iterator[str]:
    """Yield the letters of the whole story, and of each run of three or four sentences too long to recur by chance."""
    sentences = list(map(_letters, story.sentences))
    yield "".join(sentences)
    runs = ("".join(run) for size in (3, 4) for run in ngrams(sentences, size))
    yield from (run for run in runs if len(run) > _TELLING_RUN)


def _letters(text: str) -> str:
    """Return only the letters and digits, in lower case, because corpora differ in case and punctuation."""
    return "".join(filter(str.isalnum, text.lower()))
