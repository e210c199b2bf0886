"""What every sentence encoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, distributed, nn


@dataclass
class EncoderConfig:
    width: int = 128
    """Quick-Thoughts: of f's and g's transformer layers."""
    layers: int = 1
    heads: int = 4
    feedforward_ratio: int = 2
    dropout: float = 0.0
    output_width: int = 128
    """Quick-Thoughts: the width of f and of g. A sentence vector is both, so twice this."""
    neighbour_weights: list[float] = field(default_factory=lambda: [9.0, 3.0, 1.0])
    """The weights of the targets at offsets 1, 2, 3..."""
    directed: bool = True
    """f(a)·g(b) learns that b follows a. If false, as in the paper, that b is on either side."""
    kind: str = "quick_thoughts"
    """quick_thoughts, or `package.module:Class` for an `Encoder` of your own."""
    source: str | None = None
    """Quick-Thoughts: read this Hugging Face encoder, such as FacebookAI/roberta-base, and not GPT-2. It is frozen."""
    source_layer: int | None = None
    """Read its states after this many layers. null is the last."""
    source_revision: str | None = None
    """As `backbone.revision`."""
    options: dict[str, Any] = field(default_factory=dict)
    """Settings for an encoder of your own."""


class Encoder(nn.Module, ABC):
    """Turns sentences into vectors. A subclass is built as `Class(config)`, and writes `forward`.

    A sentence's vector must not depend on its neighbours, or the planner would learn to copy its target.
    """

    def __init__(self, config: EncoderConfig, vector_width: int) -> None:
        super().__init__()
        self.config = config
        self.vector_width = vector_width
        self.standardise = Standardiser(vector_width)

    @abstractmethod
    def forward(self, sentences: Sequence[str]) -> Tensor:
        """N sentences -> [N, E]. Planners read these through `standardise`."""

    def loss(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        """Named terms, to be added up, for the `vectors` [N, E] of blocks of `lengths` [B], end to end.

        An encoder that has nothing to learn has none.
        """
        return {}


class Standardiser(nn.Module):
    """Zero mean and unit variance by running moments, so that no vector depends on the others in its batch."""

    moments: Tensor
    updates: Tensor
    _MEMORY = 50  # batches

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.stack([torch.zeros(width), torch.ones(width)]))
        self.register_buffer("updates", torch.tensor(0))

    def forward(self, vectors: Tensor) -> Tensor:
        mean, square = self.moments.float()
        return ((vectors - mean) * (square - mean**2).clamp(min=1e-4).rsqrt()).to(self.moments.dtype)

    @torch.no_grad()
    def update(self, vectors: Tensor) -> None:
        """Take in a batch [N, E]. Under several ranks, all of them must call it."""
        moments = torch.stack([vectors.float().mean(0), vectors.float().square().mean(0)])
        if distributed.is_available() and distributed.is_initialized():
            distributed.all_reduce(moments)
            moments /= distributed.get_world_size()
        self.updates += 1
        self.moments.copy_(self.moments.float().lerp(moments, 1 / self.updates.clamp(max=self._MEMORY)))
