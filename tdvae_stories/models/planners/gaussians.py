"""Layers of diagonal Gaussians. Their maths is in float32 whatever the autocast, with a bounded spread."""

import torch
from torch import Tensor, nn
from torch.distributions import Normal

from tdvae_stories.models.precision import cast_for

_LOG_SPREAD_BOUND = 4.0


def gaussian(mean: Tensor, log_spread: Tensor) -> Normal:
    bounded = _LOG_SPREAD_BOUND * torch.tanh(log_spread.float() / _LOG_SPREAD_BOUND)
    return Normal(mean.float(), bounded.exp(), validate_args=False)


class GatedBlock(nn.Module):
    """tanh(W1 x) * sigmoid(W2 x), with heads for the mean and the spread. A shortcut adds W3 x to the mean."""

    def __init__(self, input_width: int, width: int, output_width: int, shortcut: bool) -> None:
        super().__init__()
        self.gates = nn.Linear(input_width, 2 * width)
        self.heads = nn.Linear(width, 2 * output_width)
        self.shortcut = nn.Linear(input_width, output_width, bias=False) if shortcut else None

    def forward(self, inputs: Tensor) -> Normal:
        inputs = cast_for(self, inputs)
        content, gate = self.gates(inputs).chunk(2, -1)
        mean, log_spread = self.heads(content.tanh() * gate.sigmoid()).chunk(2, -1)
        return gaussian(mean + self.shortcut(inputs) if self.shortcut else mean, log_spread)


class LayeredGaussian(nn.Module):
    """A distribution over layers of latents, from the top down. Each layer sees the value of the one above."""

    def __init__(
        self, condition_width: int, width: int, latent_width: int, layers: int, shortcut: bool = False
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            GatedBlock(condition_width + (latent_width if layer else 0), width, latent_width, shortcut)
            for layer in range(layers)
        )

    def forward(
        self, condition: Tensor, at: Tensor | None = None, sample: bool = True, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Normal]:
        """A value, layers side by side, and each layer's distribution given that value's layer above.

        The value is `at` if given, else a sample, or with `sample=False` each layer's mean.
        """
        given = None if at is None else at.chunk(len(self.blocks), -1)
        values: list[Tensor] = []
        layers: list[Normal] = []
        for index, block in enumerate(self.blocks):
            layer = block(torch.cat([condition, *values[-1:]], -1))
            layers.append(layer)
            values.append(given[index] if given else _draw(layer, generator) if sample else layer.mean)
        means, spreads = (
            torch.cat([layer.loc for layer in layers], -1),
            torch.cat([layer.scale for layer in layers], -1),
        )
        return torch.cat(values, -1), Normal(means, spreads, validate_args=False)


def _draw(normal: Normal, generator: torch.Generator | None) -> Tensor:
    if generator is None:
        return normal.rsample()
    return normal.loc + normal.scale * torch.randn(normal.loc.shape, generator=generator).to(normal.loc)
