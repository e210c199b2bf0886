"""Retrieval accuracy, which tells a model that learns from one that has collapsed. Their losses may not."""

import warnings
from collections import defaultdict, deque
from collections.abc import Mapping
from statistics import fmean

import torch
from torch import Tensor

from tdvae_stories.models.encoders.base import Encoder
from tdvae_stories.models.planners.base import Planner, time_pairs, unpad

RETRIEVALS = {"retrieval": "sentence encoder", "planner_retrieval": "planner"}
"""The name of each accuracy, and what it judges. Its chance level is logged as `<name>_chance`."""
_WATCHED = 20  # measurements, which is 200 story batches
_LEAST_GAIN = 1.5  # times chance


def neighbour_retrieval(encoder: Encoder, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
    """Measure how often a sentence's best match among the batch's `vectors` [N, E] stands next to it in its story."""
    now, then = time_pairs(lengths, 1)
    is_neighbour = torch.zeros(len(vectors), len(vectors), device=vectors.device)
    is_neighbour[now, then] = is_neighbour[then, now] = 1
    best = encoder.match(vectors).float().fill_diagonal_(-torch.inf).argmax(1, keepdim=True)
    chance = is_neighbour.sum(1).mean() / (len(vectors) - 1)
    return {"retrieval": is_neighbour.gather(1, best).mean(), "retrieval_chance": chance}


def next_retrieval(planner: Planner, blocks: Tensor, lengths: Tensor) -> dict[str, Tensor]:
    """Measure how often the planner picks the next sentence from all those of the `blocks` [B, S, E]."""
    vectors = unpad(blocks, lengths)
    now, then = time_pairs(lengths, 1)
    predictions = planner.predict(unpad(planner.observe(blocks)[0], lengths)[now])[:, 0]
    best = planner.match(predictions, vectors).float().scatter(1, now[:, None], -torch.inf).argmax(1)
    accuracy = (best == then).float().mean()
    return {"planner_retrieval": accuracy, "planner_retrieval_chance": accuracy.new_tensor(1 / (len(vectors) - 1))}


class CollapseWatch:
    """Warns when a run's recent retrieval is no better than guessing."""

    def __init__(self) -> None:
        self._recent: dict[str, deque[tuple[float, float]]] = defaultdict(deque)

    def record(self, figures: Mapping[str, float]) -> None:
        for name, part in RETRIEVALS.items():
            recent = self._recent[name]
            if name in figures:
                recent.append((figures[name], figures[f"{name}_chance"]))
            if len(recent) == _WATCHED:
                accuracy, chance = map(fmean, zip(*recent, strict=True))
                recent.clear()
                if accuracy < _LEAST_GAIN * chance:
                    warnings.warn(
                        f"the {part} has collapsed, or has not begun to learn: it picks the right sentence "
                        f"{accuracy:.1%} of the time, and guessing would get {chance:.1%}. Whatever the loss says, "
                        "this run is of no use as it is; see docs/your-own-table.md",
                        stacklevel=2,
                    )
