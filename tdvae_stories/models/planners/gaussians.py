"""Layers of diagonal Gaussians. Their maths is in float32 whatever the autocast, with a bounded spread."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution, Normal

from tdvae_stories.lm.precision import cast_for

_LOG_SPREAD_BOUND = 4.0


def gaussian(mean: Tensor, log_spread: Tensor) -> Normal:
    bounded = _LOG_SPREAD_BOUND * torch.tanh(log_spread.float() / _LOG_SPREAD_BOUND)
    return Normal(mean.float(), bounded.exp(), validate_args=False)


class GatedBlock(nn.Module):
    """The gated layer tanh(W1 x) * sigmoid(W2 x), with heads for a Gaussian. A shortcut adds W3 x to its mean."""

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


class LayeredNormal(Distribution):
    """A distribution over a latent of several layers, each a diagonal Gaussian given the value of the one above.

    A value has its layers side by side, the top one first.
    """

    has_rsample = True

    def __init__(self, blocks: nn.ModuleList, condition: Tensor) -> None:
        self._blocks = blocks
        self._condition = condition
        width = sum(block.heads.out_features for block in blocks) // 2  # type: ignore[union-attr, misc]
        super().__init__(condition.shape[:-1], torch.Size([width]), validate_args=False)

    def draw(self, generator: torch.Generator | None = None) -> tuple[Tensor, Normal]:
        """Return a reparameterised sample, and the Gaussians that its layers were drawn from."""
        return self._descend(lambda _, layer: draw_normal(layer, generator))

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return LayeredNormal(self._blocks, self._condition.expand(*sample_shape, *self._condition.shape)).draw()[0]

    @property
    def centre(self) -> Tensor:
        """The value that takes each layer's mean in turn."""
        return self._descend(lambda _, layer: layer.mean)[0]

    def layers_at(self, value: Tensor) -> Normal:
        """Return each layer's Gaussian, given the layer above it in `value`."""
        return self._descend(lambda index, _: value.chunk(len(self._blocks), -1)[index])[1]

    def log_prob(self, value: Tensor) -> Tensor:
        return self.layers_at(value).log_prob(value).sum(-1)

    def _descend(self, choose: Callable[[int, Normal], Tensor]) -> tuple[Tensor, Normal]:
        values: list[Tensor] = []
        layers: list[Normal] = []
        for index, block in enumerate(self._blocks):
            condition = self._condition.expand(*values[-1].shape[:-1], -1) if values else self._condition
            layers.append(block(torch.cat([condition, *values[-1:]], -1)))
            values.append(choose(index, layers[-1]))
        means = torch.cat(torch.broadcast_tensors(*(layer.loc for layer in layers)), -1)
        spreads = torch.cat(torch.broadcast_tensors(*(layer.scale for layer in layers)), -1)
        return torch.cat(values, -1), Normal(means, spreads, validate_args=False)


class LayeredGaussian(nn.Module):
    """Maps a condition to a `LayeredNormal`."""

    def __init__(
        self, condition_width: int, width: int, latent_width: int, layers: int, shortcut: bool = False
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            GatedBlock(condition_width + (latent_width if layer else 0), width, latent_width, shortcut)
            for layer in range(layers)
        )

    def forward(self, condition: Tensor) -> LayeredNormal:
        return LayeredNormal(self.blocks, condition)


def draw_normal(normal: Normal, generator: torch.Generator | None) -> Tensor:
    """Return a reparameterised sample. The generator is on the CPU, so a seed means the same on every device."""
    if generator is None:
        return normal.rsample()
    return normal.loc + normal.scale * torch.randn(normal.loc.shape, generator=generator).to(normal.loc)
