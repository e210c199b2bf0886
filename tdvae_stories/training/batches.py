"""Batches as a function of their number, so that every rank and every resumed run can work out its own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from tdvae_stories.training.corpus import Block, Corpus
from tdvae_stories.training.shards import Feature, Shards, Tensors


@dataclass
class Batch:
    """Some blocks of one corpus, for one task."""

    kind: str
    """The task's name."""
    blocks: list[Block]
    seed: int
    """The seed of dropout, and of whatever else the loss draws."""
    features: list[Tensors] | None = None
    """What the task has cached about each block."""
    corpus: Corpus | None = field(default=None, compare=False, repr=False)

    @property
    def sentences(self) -> list[str]:
        """The blocks' sentences, end to end."""
        return [sentence for block in self.blocks for sentence in block.sentences]

    @property
    def lengths(self) -> list[int]:
        """The number of sentences in each block."""
        return [len(block.sentences) for block in self.blocks]

    def to(self, device: torch.device, non_blocking: bool = False) -> Self:
        def moved(block: Tensors) -> Tensors:
            return {name: tensor.to(device, non_blocking=non_blocking) for name, tensor in block.items()}

        return replace(self, features=self.features and list(map(moved, self.features)))


@dataclass
class Source:
    """Some rows of one corpus, as an endless run of shuffled passes."""

    kind: str
    corpus: Corpus
    rows: np.ndarray
    batch_size: int
    seed: Sequence[int]
    cut: Callable[[Block, np.random.Generator], Block] = lambda block, rng: block
    feature: Feature | None = None

    def __post_init__(self) -> None:
        self._shuffled: dict[int, np.ndarray] = {}
        self._shards: Shards | None = None
        self.batches_in_a_pass = math.ceil(len(self.rows) / self.batch_size)

    def fill_cache(self, batches: int | None = None) -> None:
        """Cache the features of all batches, or of the first `batches`. Until then, each batch computes its own."""
        rows = self.rows if batches is None else self._order(0)[: batches * self.batch_size]
        self._shards = Shards(self.corpus, rows, self.feature) if self.feature else None

    def batch(self, number: int) -> Batch:
        this_pass, place = divmod(number, self.batches_in_a_pass)
        rows = self._order(this_pass)[place * self.batch_size :][: self.batch_size].tolist()
        rng = np.random.default_rng([*self.seed, 2, number])
        batch = Batch(
            self.kind, [self.cut(self.corpus[row], rng) for row in rows], int(rng.integers(2**62)), corpus=self.corpus
        )
        if self._shards:
            batch.features = [self._shards[row] for row in rows]
        elif self.feature:
            batch.features = list(self.feature.compute([self.corpus[row].sentences for row in rows]))
        return batch

    def _order(self, this_pass: int) -> np.ndarray:
        if this_pass not in self._shuffled:
            self._shuffled = {this_pass: np.random.default_rng([*self.seed, 1, this_pass]).permutation(self.rows)}
        return self._shuffled[this_pass]


class Mixture:
    """The batches of one task. Each comes from one source, so that sentences are not told apart by their corpus."""

    def __init__(self, sources: list[Source], weights: Sequence[float] | None, seed: Sequence[int]) -> None:
        self.sources = sources
        self._seed = seed
        weights = weights or [float(source.corpus.lengths[source.rows].sum()) for source in sources]
        self._shares = np.cumsum(weights) / max(sum(weights), 1e-9)
        self._choices = self._numbers = np.zeros(0, dtype=int)
        self.batches_in_a_pass = sum(source.batches_in_a_pass for source in sources)

    def __getitem__(self, number: int) -> Batch:
        if number >= len(self._choices):
            self._draw(2 * number + 1024)
        return self.sources[self._choices[number]].batch(int(self._numbers[number]))

    def first(self, count: int) -> list[tuple[Source, int]]:
        """Return each source with its number of batches, in proportion to its size, for about `count` in all."""
        share = min(1.0, count / max(1, self.batches_in_a_pass))
        return [(source, math.ceil(share * source.batches_in_a_pass)) for source in self.sources]

    def _draw(self, count: int) -> None:
        # A longer draw starts with the shorter one, so batch numbers keep their meaning.
        self._choices = np.searchsorted(self._shares[:-1], np.random.default_rng(self._seed).random(count), "right")
        self._numbers = np.zeros(count, dtype=int)
        for source in range(len(self.sources)):
            is_chosen = self._choices == source
            self._numbers[is_chosen] = np.arange(is_chosen.sum())
