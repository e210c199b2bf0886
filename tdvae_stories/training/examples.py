"""Seeded batches of examples, of which a rare kind can be drawn more often."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pytorch_lightning as pl

from tdvae_stories.training.loaders import Loader, attached_trainer, held_out_loader, training_loader

_BATCHES_SORTED_TOGETHER = 8


@dataclass
class Examples:
    items: list[Any]
    seed: int

    def to(self, *_: Any, **__: Any) -> "Examples":
        return self  # it is text; without this, Lightning would search it for tensors


@dataclass(frozen=True)
class Pool:
    fetch: Callable[[int], Any]
    lengths: np.ndarray
    is_rare: np.ndarray
    is_held_out: np.ndarray


class ExampleDataModule(pl.LightningDataModule):
    """A data module that draws seeded batches from `pool`, which a subclass fills in `setup` at the latest."""

    pool: Pool

    def __init__(self, config: Any, rare_share: float | None) -> None:
        super().__init__()
        self.config = config
        self._rare_share = rare_share

    def train_dataloader(self) -> Loader:
        trainer = attached_trainer(self)
        size = self.config.data.batch_size
        if not (count := (~self.pool.is_held_out).sum()):
            raise ValueError("there is nothing to train on: all of it is held out")
        batches = self.config.training.batches_per_epoch or math.ceil(count / size)
        plan = lru_cache(1)(partial(self._plan, batches))
        return training_loader(
            trainer, batches, lambda number: self._batch(plan(number // batches)[number % batches], number)
        )

    def val_dataloader(self) -> Loader:
        size = self.config.data.batch_size
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.pool.is_held_out))
        starts = range(0, len(rows), size)[: self.config.training.validation_batches]
        return held_out_loader(
            attached_trainer(self), [partial(self._batch, rows[at : at + size], at) for at in starts]
        )

    def _batch(self, rows: Sequence[int] | np.ndarray, number: int) -> Examples:
        seed = int(np.random.default_rng([self.config.seed, number]).integers(2**62))
        return Examples([self.pool.fetch(int(row)) for row in rows], seed)

    def _plan(self, batches: int, epoch: int) -> np.ndarray:
        """Return the rows [batches, batch size] of one epoch, over all ranks."""
        size = self.config.data.batch_size
        pool = self.pool
        rng = np.random.default_rng([self.config.seed, epoch, 1])
        total = batches * size
        trains = ~pool.is_held_out
        draws = [(trains, total)]
        if self._rare_share is not None and len(set(pool.is_rare[trains])) == 2:
            rare = round(total * self._rare_share)
            draws = [(trains & pool.is_rare, rare), (trains & ~pool.is_rare, total - rare)]
        drawn = [np.resize(rng.permutation(np.flatnonzero(chosen)), count) for chosen, count in draws]
        rows = rng.permutation(np.concatenate(drawn))
        # Similar lengths are batched together, since padding costs as much as text.
        rows = rows[np.lexsort((pool.lengths[rows], np.arange(total) // (size * _BATCHES_SORTED_TOGETHER)))]
        return rng.permutation(rows.reshape(batches, size))
