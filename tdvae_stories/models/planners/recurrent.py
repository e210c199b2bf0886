"""How the planners read a story: by running means of its vectors, and all but the transformer by an LSTM."""

from typing import Any

import torch
from torch import Tensor, nn

from tdvae_stories.lm.precision import cast_for
from tdvae_stories.models.planners.base import PlannerConfig


class RecurrentReader(nn.Module):
    """An LSTM that turns sentence vectors [B, S, E] into beliefs: its output, the latest vector, and running means."""

    def __init__(self, config: PlannerConfig, vector_width: int) -> None:
        super().__init__()
        self.belief_width = belief_width(config, vector_width)
        self.decays = config.running_means
        self.dropout = nn.Dropout(config.dropout)
        self.lstm = nn.LSTM(vector_width, config.width, config.layers, batch_first=True)

    def forward(self, vectors: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """A state of one story also serves a batch of its continuations."""
        vectors = cast_for(self, vectors)
        *memory, earlier = state or [None]
        means, latest = running_means(vectors, self.decays, earlier)
        vectors = self.dropout(vectors)
        memory = [part.expand(-1, len(vectors), -1).contiguous() for part in memory]
        with torch.autocast(vectors.device.type, enabled=False):  # autocast picks an LSTM that many CPUs lack
            hidden, memory = self.lstm(vectors, memory or None)  # [B, S, width]
        # The latest sentence says most about the next, so it need not squeeze through the gates.
        return torch.cat([self.dropout(hidden), vectors, self.dropout(means)], -1), (*memory, latest)


def belief_width(config: PlannerConfig, vector_width: int) -> int:
    return config.width + (1 + len(config.running_means)) * vector_width


def running_means(vectors: Tensor, decays: list[float], earlier: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the means [B, S, D * E] after each of the `vectors` [B, S, E], and the last [B, D, E] to go on from.

    They start at zero, which is the average sentence.
    """
    mean = vectors.new_zeros(len(vectors), len(decays), vectors.shape[2]) if earlier is None else earlier
    if not decays:
        return vectors[..., :0], mean
    rates = 1 - vectors.new_tensor(decays)[:, None]
    means = [mean := mean + rates * (vector[:, None] - mean) for vector in vectors.unbind(1)]
    return torch.stack(means, 1).flatten(2), mean
