"""Batches as a function of their number, so that every rank and every resumed run can work out its own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tdvae_stories.training.corpus import Block, Corpus
from tdvae_stories.training.features import Features


@dataclass
class Batch:
    kind: str
    """story, language_model, memory or pairs."""
    blocks: list[Block]
    seed: int
    """For dropout and the TD-VAE's samples."""
    features: list[Tensor] | None = None
    """What `Features` holds for each sentence."""

    def to(self, device: torch.device, non_blocking: bool = False) -> Self:
        if not self.features or self.features[0].device == device:
            return self
        moved = torch.cat(self.features).to(device, non_blocking=non_blocking)
        return replace(self, features=list(moved.split([len(sentence) for sentence in self.features])))


@dataclass
class Source:
    """Some rows of one corpus, as an endless run of shuffled passes."""

    kind: str
    corpus: Corpus
    rows: np.ndarray
    batch_size: int
    seed: Sequence[int]
    cut: Callable[[Block, np.random.Generator], Block] = lambda block, rng: block
    """Takes the part of a block that goes into the batch."""
    features: Features | None = None

    def __post_init__(self) -> None:
        self._shuffled_pass, self._shuffled = -1, self.rows
        self.batches_in_a_pass = math.ceil(len(self.rows) / self.batch_size)

    def batch(self, number: int) -> Batch:
        this_pass, place = divmod(number, self.batches_in_a_pass)
        if this_pass != self._shuffled_pass:
            self._shuffled = np.random.default_rng([*self.seed, 1, this_pass]).permutation(self.rows)
            self._shuffled_pass = this_pass
        rows = self._shuffled[place * self.batch_size : (place + 1) * self.batch_size].tolist()
        rng = np.random.default_rng([*self.seed, 2, number])
        blocks = [self.cut(self.corpus[row], rng) for row in rows]
        features = [tensor for row in rows for tensor in self.features[row]] if self.features else None
        return Batch(self.kind, blocks, int(rng.integers(2**62)), features)


class Mixture:
    """The batches of one kind. Each comes from one source, so that sentences are not told apart by their corpus."""

    def __init__(self, sources: list[Source], weights: Sequence[float], seed: Sequence[int]) -> None:
        self._sources, self._seed = sources, seed
        self._shares = np.cumsum(weights) / max(sum(weights), 1e-9)
        self._choices = self._numbers = np.zeros(0, dtype=int)
        self.batches_in_a_pass = sum(source.batches_in_a_pass for source in sources)

    def __getitem__(self, number: int) -> Batch:
        if number >= len(self._choices):
            self._draw(2 * number + 1024)
        return self._sources[self._choices[number]].batch(int(self._numbers[number]))

    def first(self, count: int) -> list[tuple[Source, int]]:
        """About `count` different batches, from every source in proportion."""
        share = min(1.0, count / max(1, self.batches_in_a_pass))
        return [(source, n) for source in self._sources for n in range(math.ceil(share * source.batches_in_a_pass))]

    def _draw(self, count: int) -> None:
        # A longer draw starts with the shorter one, so batch numbers keep their meaning.
        self._choices = np.searchsorted(self._shares[:-1], np.random.default_rng(self._seed).random(count), "right")
        self._numbers = np.zeros(count, dtype=int)
        for source in range(len(self._sources)):
            is_chosen = self._choices == source
            self._numbers[is_chosen] = np.arange(is_chosen.sum())
