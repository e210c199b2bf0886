"""The forward LSTM that both the TD-VAE and the LSTM baseline read a story with."""

from typing import Any

import torch
from torch import Tensor, nn

from tdvae_stories.models.planner import PlannerConfig


class RecurrentReader(nn.Module):
    def __init__(self, config: PlannerConfig, vector_width: int) -> None:
        super().__init__()
        self.belief_width = config.width + vector_width
        self.dropout = nn.Dropout(config.dropout)
        self.lstm = nn.LSTM(vector_width, config.width, config.layers, batch_first=True)

    def forward(self, vectors: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        vectors = self.dropout(vectors)
        with torch.autocast(vectors.device.type, enabled=False):  # many CPUs have no half-precision LSTM
            hidden, state = self.lstm(vectors.float(), state)
        # The latest sentence says most about the next, so it need not squeeze through the gates.
        return torch.cat([self.dropout(hidden), vectors], -1), state
