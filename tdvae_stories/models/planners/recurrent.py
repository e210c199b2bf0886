"""The forward LSTM that both the TD-VAE and the LSTM baseline read a story with."""

from typing import Any

import torch
from torch import Tensor, nn

from tdvae_stories.lm.precision import cast_for
from tdvae_stories.models.planners.base import PlannerConfig


class RecurrentReader(nn.Module):
    """An LSTM that turns sentence vectors [B, S, E] into beliefs [B, S, width + E]."""

    def __init__(self, config: PlannerConfig, vector_width: int) -> None:
        super().__init__()
        self.belief_width = config.width + vector_width
        self.dropout = nn.Dropout(config.dropout)
        self.lstm = nn.LSTM(vector_width, config.width, config.layers, batch_first=True)

    def forward(self, vectors: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        vectors = self.dropout(cast_for(self, vectors))
        with torch.autocast(vectors.device.type, enabled=False):  # autocast picks an LSTM that many CPUs lack
            hidden, state = self.lstm(vectors, state)  # [B, S, width]
        # The latest sentence says most about the next, so it need not squeeze through the gates.
        return torch.cat([self.dropout(hidden), vectors], -1), state
