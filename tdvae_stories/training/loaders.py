"""Loaders that give each rank batches of its own, and resume at any batch."""

import math
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import pytorch_lightning as pl
from torch import distributed


class Loader:
    """An iterable of batches. `__len__` stops Lightning prefetching, so its batch counter is the resume position."""

    def __init__(self, batches: Callable[[], Iterator[Any]], length: int) -> None:
        self._batches = batches
        self._length = length

    def __iter__(self) -> Iterator[Any]:
        return self._batches()

    def __len__(self) -> int:
        return self._length

    # A loader with these two is one that Lightning trusts to resume. All its state is in the trainer.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


def training_loader(trainer: pl.Trainer, count: int, batch_at: Callable[[int], Any], tasks: int = 1) -> Loader:
    """Return a resumable loader that deals each epoch's `count` batches out among the ranks, however many there are.

    `batch_at` is given a batch's number in the whole run. The `tasks` take turns by that number, and all ranks work on
    the same task at each step. A rank that the epoch leaves without a last batch repeats one of its first.
    """
    ranks = trainer.world_size
    length = sum(math.ceil(len(range(task, count, tasks)) / ranks) for task in range(tasks))

    def batches() -> Iterator[Any]:
        # The place is Lightning's own count, read as late as possible: a resumed run restores it after `iter`.
        progress = trainer.fit_loop.epoch_loop.batch_progress
        while progress.current.ready < length:
            epoch = 0 if trainer.overfit_batches else trainer.current_epoch  # type: ignore[attr-defined]
            turn, task = divmod(progress.current.ready, tasks)
            numbers = range(epoch * count + task, (epoch + 1) * count, tasks)
            yield batch_at(numbers[(turn * ranks + trainer.global_rank) % len(numbers)])

    return Loader(batches, length)


def held_out_loader(trainer: pl.Trainer, makers: Sequence[Callable[[], Any]]) -> Loader:
    """Deal the same batches out among the ranks, however many there are. None pads a rank's shorter share."""
    length = max(1, math.ceil(len(makers) / trainer.world_size))

    def batches() -> Iterator[Any]:
        share = makers[trainer.global_rank :: trainer.world_size]
        yield from (make() for make in share)
        yield from [None] * (length - len(share))

    return Loader(batches, length)


def attached_trainer(data: pl.LightningDataModule) -> pl.Trainer:
    if data.trainer is None:
        raise RuntimeError("batches depend on the module and the rank: pass this data module to a Trainer")
    return data.trainer


@contextmanager
def filling_caches(trainer: pl.Trainer) -> Iterator[None]:
    """Guard work that may take hours before the first step: SIGTERM ends it, and the ranks wait for the slowest."""
    # The training group gives up after half an hour.
    patient = distributed.new_group(backend="gloo", timeout=timedelta(days=365)) if trainer.world_size > 1 else None
    # Lightning's handler only takes a note, which nothing would read until training began.
    with handling(signal.SIGTERM, lambda number, _: sys.exit(128 + number)):
        yield
    if patient:
        distributed.barrier(patient)
        distributed.destroy_process_group(patient)


@contextmanager
def handling(number: int, handler: Any) -> Iterator[None]:
    """Handle a signal within the block. Only the main thread can."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)
