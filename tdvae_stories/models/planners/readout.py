"""Linear maps from a latent state to a sentence vector, with paths past it from what the planner has read."""

import torch
from torch import Tensor, nn

from tdvae_stories.lm.precision import cast_for
from tdvae_stories.models.planners.base import PlannerConfig

_RANK = 128
_GAIN = 0.1  # of a first-order prediction, roughly
Sources = tuple[Tensor, Tensor]
"""Some vectors side by side, and the one-hot code of how far away they are."""


class Readout(nn.Linear):
    """Maps a latent state to a vector. With `summary_width` it adds a `Skip` from the story, and one from a target."""

    def __init__(self, config: PlannerConfig, vector_width: int) -> None:
        super().__init__(config.stochastic_layers * config.latent_width, vector_width)
        sources = 1 + len(config.running_means)
        self.skips = nn.ModuleList()
        if config.summary_width:
            self.skips.append(Skip(sources, vector_width, config.max_jump))
        if config.gap_weight:
            self.skips.append(Skip(1 + sources, vector_width, 2 * config.max_jump))

    def forward(self, latent: Tensor, *sources: Sources) -> Tensor:
        vector = super().forward(cast_for(self, latent))
        return sum((skip(*source) for skip, source in zip(self.skips, sources, strict=False)), vector)


class Skip(nn.Module):
    """Maps some vectors to one, by weights that depend on the jump. Names and topics pass through it unchanged.

    Args:
        sources: The number of vectors that it reads.
        vector_width: E, the width of each.
        code_width: The width of the one-hot code of the jump.
    """

    def __init__(self, sources: int, vector_width: int, code_width: int) -> None:
        super().__init__()
        self.gains = nn.Linear(code_width, sources * vector_width)
        self.gates = nn.Linear(code_width, _RANK)
        self.narrow = nn.Linear(vector_width, _RANK, bias=False)
        self.widen = nn.Linear(_RANK, vector_width, bias=False)
        for weight in (*self.gains.parameters(), *self.gates.parameters()):
            nn.init.zeros_(weight)

    def forward(self, sources: Tensor, code: Tensor) -> Tensor:
        """Weigh each dimension of the `sources` [..., sources * E], and add a low-rank map of the first."""
        width = self.narrow.in_features
        weighed = (sources * (_GAIN + self.gains(code))).unflatten(-1, (-1, width)).sum(-2)
        return weighed + self.widen(self.narrow(sources[..., :width]) * torch.tanh(_GAIN + self.gates(code)))
