"""Quick-Thoughts (Logeswaran and Lee 2018): two encoders, f and g, whose product says that two sentences are near."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, distributed, nn
from torch.nn.utils.rnn import pad_sequence

from tdvae_stories.models.ragged import length_groups, length_mask


@dataclass
class EncoderConfig:
    width: int = 128
    layers: int = 1
    heads: int = 4
    feedforward_ratio: int = 2
    dropout: float = 0.0
    output_width: int = 128
    """The width of f and of g. A sentence vector is both, so twice this."""
    neighbour_weights: list[float] = field(default_factory=lambda: [9.0, 3.0, 1.0])
    """The weights of the targets at offsets 1, 2, 3..."""
    directed: bool = True
    """f(a)·g(b) learns that b follows a. If false, as in the paper, that b is on either side."""


class PoolingTransformer(nn.Module):
    def __init__(self, config: EncoderConfig, state_width: int) -> None:
        super().__init__()
        self.project = nn.Linear(state_width, config.width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                config.width,
                config.heads,
                config.feedforward_ratio * config.width,
                config.dropout,
                batch_first=True,
                norm_first=True,
            )
            for _ in range(config.layers)
        )
        self.output = nn.Sequential(nn.LayerNorm(4 * config.width), nn.Linear(4 * config.width, config.output_width))

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """[N, T, H], [N] -> [N, E / 2]."""
        padding = ~length_mask(lengths, states.shape[1])
        hidden = self.project(states)
        for layer in self.layers:
            hidden = layer(hidden, src_key_padding_mask=padding)
        # The mean holds the topic and the maximum the names; the two ends say how a sentence joins its neighbours.
        mean = hidden.masked_fill(padding[..., None], 0).sum(1) / lengths[:, None]
        peak = hidden.masked_fill(padding[..., None], -torch.inf).max(1).values
        last = hidden[torch.arange(len(hidden)), lengths - 1]
        return self.output(torch.cat([mean, peak, hidden[:, 0], last], -1))


class SentenceEncoder(nn.Module):
    def __init__(self, config: EncoderConfig, state_width: int) -> None:
        super().__init__()
        self.config = config
        self.vector_width = 2 * config.output_width
        self.f = PoolingTransformer(config, state_width)
        self.g = PoolingTransformer(config, state_width)
        self.standardise = Standardiser(self.vector_width)

    def forward(self, states: Sequence[Tensor]) -> Tensor:
        """Each sentence's token states [T, H] -> [f; g], [N, E]. Planners read these through `standardise`."""
        device = states[0].device
        order, vectors = [], []
        for group in length_groups([len(sentence) for sentence in states], device):
            padded = pad_sequence([states[index] for index in group], batch_first=True).float()
            padded = nn.functional.layer_norm(padded, padded.shape[-1:])
            lengths = torch.tensor([len(states[index]) for index in group], device=device)
            vectors.append(torch.cat([self.f(padded, lengths), self.g(padded, lengths)], -1))
            order += group
        return torch.cat(vectors)[torch.tensor(order, device=device).argsort()].float()

    def loss(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """Pick each sentence's neighbours from all others. `vectors` [N, E] are blocks of `lengths` [B], end to end."""
        f, g = vectors.chunk(2, -1)
        logits = (f @ g.T).float() / f.shape[1] ** 0.5
        index = torch.arange(len(vectors), device=vectors.device)
        offsets = index[None] - index[:, None]
        logits = logits.masked_fill(offsets == 0, torch.finfo(logits.dtype).min)

        block = torch.repeat_interleave(lengths)
        weights = logits.new_tensor([0, *self.config.neighbour_weights, 0])
        targets = weights[offsets.abs().clamp(max=len(weights) - 1)] * (block[None] == block[:, None])
        if not self.config.directed:
            return _soft_cross_entropy(logits, targets)
        targets = targets * (offsets > 0)
        return (_soft_cross_entropy(logits, targets) + _soft_cross_entropy(logits.T, targets.T)) / 2


def _soft_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean over the rows that have a target."""
    totals = targets.sum(-1, keepdim=True)
    losses = -(targets / totals.clamp(min=1e-9) * logits.log_softmax(-1)).sum()
    return losses / totals.count_nonzero().clamp(min=1)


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
        mean, square = self.moments
        return (vectors - mean) * (square - mean**2).clamp(min=1e-4).rsqrt()

    @torch.no_grad()
    def update(self, vectors: Tensor) -> None:
        moments = torch.stack([vectors.mean(0), vectors.square().mean(0)])
        if distributed.is_available() and distributed.is_initialized():
            distributed.all_reduce(moments)
            moments /= distributed.get_world_size()
        self.updates += 1
        self.moments.lerp_(moments, 1 / self.updates.clamp(max=self._MEMORY))
