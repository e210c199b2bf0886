"""Benchmark metrics. A tie earns exactly what breaking it at random would earn on average."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from scipy import stats
from torch import Tensor
from torchmetrics import Metric


def top_k_hit(misfit: Sequence[float], positions: Sequence[int], k: int) -> float:
    """Return the probability that one of `positions` is among the `k` highest misfits, with ties broken at random."""
    _check_finite(misfit)
    best = max(misfit[position] for position in positions)
    places = k - sum(value > best for value in misfit)
    tied = sum(value == best for value in misfit)
    tied_hits = sum(misfit[position] == best for position in positions)
    places = min(max(places, 0), tied)
    return 1 - math.comb(tied - tied_hits, places) / math.comb(tied, places)


def choice_hit(scores: Sequence[float], right: int) -> float:
    """Return the probability that the highest score is the one at index `right`, with ties broken at random."""
    return top_k_hit(scores, [right], 1)


def _check_finite(scores: Sequence[float]) -> None:
    if not all(map(math.isfinite, scores)):
        raise ValueError("scores should be finite numbers")


class MeanWithInterval(Metric):
    """A mean and its 95% interval. The state is sums, so a process that saw no data cannot hang the others' sync."""

    full_state_update = False
    sums: Tensor

    def __init__(self, is_share: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.is_share = is_share
        self.add_state("sums", torch.zeros(3, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, *values: float) -> None:
        self.sums += self.sums.new_tensor([len(values), sum(values), sum(value**2 for value in values)])

    def compute(self) -> Tensor:
        return self.sums[1] / self.sums[0]

    def interval(self) -> tuple[float, float] | None:
        """Return Wilson's interval for hits and misses, and else Student's. Return None for fewer than two values."""
        with self.sync_context(should_sync=self.sync_on_compute):
            count, total, squares = self.sums.tolist()
        if count < 2:
            return None
        if self.is_share and total == squares:  # only hits and misses
            low, high = stats.binomtest(int(total), int(count)).proportion_ci(method="wilson")
            return float(low), float(high)
        mean = total / count
        error = math.sqrt(max(0, squares / count - mean**2) / (count - 1))
        low, high = stats.t.interval(0.95, count - 1, mean, error) if error else (mean, mean)
        return (max(0.0, float(low)), min(1.0, float(high))) if self.is_share else (float(low), float(high))


class TopKAccuracy(MeanWithInterval):
    """K-n: the share of stories with a corrupted sentence among the `k` that fit worst."""

    def __init__(self, k: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k = k

    def update(self, misfit: Sequence[float], positions: Sequence[int]) -> None:  # type: ignore[override]
        super().update(top_k_hit(list(map(float, misfit)), positions, self.k))


class PairwiseAccuracy(MeanWithInterval):
    """The share of pairs whose first score is the higher, as in Easy, block shuffle, Story Cloze and copy rate."""

    def update(self, first: float, second: float) -> None:  # type: ignore[override]
        super().update(choice_hit([float(first), float(second)], 0))


class ChoiceAccuracy(MeanWithInterval):
    """The share of questions whose right candidate scores highest, as in next of 10."""

    def update(self, scores: Sequence[float], right: int) -> None:  # type: ignore[override]
        super().update(choice_hit(list(map(float, scores)), right))
