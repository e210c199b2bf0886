"""Corrupt stories at known positions, by swapping, replacing or shuffling sentences."""

import heapq
import random
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from more_itertools import chunked

from tdvae_stories.evaluation.journal import Journal
from tdvae_stories.generation.forger import Forger
from tdvae_stories.text import Story


@dataclass(frozen=True)
class Corrupted:
    sentences: list[str]
    positions: list[int]
    """The indices at which the sentences differ from the original's."""


def draw_stories(stories: Iterable[Story], count: int, shortest: int, longest: int, seed: int) -> list[Story]:
    """Draw a seeded sample of stories in one pass. A smaller `count` gives a prefix of a larger one's sample."""
    rng = random.Random(seed)
    fitting = (
        story for story in stories if shortest <= len(story.sentences) <= longest and len(set(story.sentences)) > 1
    )
    drawn = heapq.nsmallest(count, fitting, key=lambda _: rng.random())
    if not drawn:
        raise ValueError(f"the corpus has no story of {shortest} to {longest} sentences")
    return drawn


def swap(sentences: list[str], rng: random.Random) -> Corrupted:
    """Exchange two sentences that differ."""
    if len(set(sentences)) < 2:
        raise ValueError("a swap needs two different sentences")
    while True:
        first, second = sorted(rng.sample(range(len(sentences)), 2))
        if sentences[first] != sentences[second]:
            swapped = list(sentences)
            swapped[first], swapped[second] = swapped[second], swapped[first]
            return Corrupted(swapped, [first, second])


def mutate(sentences: list[str], rng: random.Random, forge: Forger) -> Corrupted | None:
    """Replace one sentence, never the first, with one generated from those before it. Return None if that fails."""
    position = rng.randrange(1, len(sentences))
    fake = forge(sentences[:position], rng.getrandbits(62))
    if fake is None or fake == sentences[position]:
        return None
    return Corrupted([*sentences[:position], fake, *sentences[position + 1 :]], [position])


def shuffle_blocks(sentences: list[str], rng: random.Random, size: int) -> Corrupted | None:
    """Shuffle blocks of `size` sentences (Laban et al. 2021). Return None if no shuffle changes the text."""
    blocks = list(chunked(sentences, size))
    for _ in range(100):
        rng.shuffle(blocks)
        shuffled = [sentence for block in blocks for sentence in block]
        if moved := [index for index, sentence in enumerate(shuffled) if sentence != sentences[index]]:
            return Corrupted(shuffled, moved)
    return None


def corrupt(sentences: list[str], task: str, seed: int, forge: Forger, journal: Journal) -> Corrupted | None:
    """Return the corrupted copy of a story for the task swap, mutation or shuffle-k.

    The copy depends on the story and the seed, and not on the other stories in the benchmark.
    """
    rng = random.Random(f"{task} {seed} {' '.join(sentences)}")

    def compute() -> dict[str, Any] | None:
        if task == "swap":
            return asdict(swap(sentences, rng))
        if task == "mutation":
            corrupted = mutate(sentences, rng, forge)
        else:
            corrupted = shuffle_blocks(sentences, rng, int(task.removeprefix("shuffle-")))
        return asdict(corrupted) if corrupted else None

    forger = getattr(forge, "fingerprint", None) if task == "mutation" else ""
    stored = compute() if forger is None else journal.get([task, seed, forger, sentences], compute)
    return Corrupted(**stored) if stored else None
