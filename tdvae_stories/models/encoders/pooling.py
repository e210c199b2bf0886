"""Layers that pool the token states of concatenated sentences into one vector a sentence."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from tdvae_stories.lm.precision import cast_for
from tdvae_stories.lm.ragged import length_groups, length_mask, pool_rows
from tdvae_stories.models.encoders.base import EncoderConfig
from tdvae_stories.models.standardiser import Standardiser

_SHORTCUT_GAIN = 0.1  # slows its learning: Adam's steps add up over thousands of inputs that move together


class PoolingTransformer(nn.Module):
    """Quick-Thoughts' f or g: transformer layers over a sentence's token states, pooled into one vector."""

    def __init__(self, config: EncoderConfig, state_width: int) -> None:
        super().__init__()
        self.project = nn.Linear(state_width, config.width)
        sizes = config.width, config.heads, config.feedforward_ratio * config.width
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(*sizes, config.dropout, batch_first=True, norm_first=True)
            for _ in range(config.layers)
        )
        self.output = nn.Sequential(nn.LayerNorm(4 * config.width), nn.Linear(4 * config.width, config.output_width))

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Pool `states` [sum of T, H] into [N, E / 2]. Columns that `states` lacks at its end count as zero."""
        projected = nn.functional.linear(states, self.project.weight[:, : states.shape[1]], self.project.bias)
        sentences = projected.split(lengths.tolist())
        groups = list(length_groups(lengths.tolist(), states.device))
        pooled = [
            self._pool(pad_sequence([sentences[at] for at in group], batch_first=True), lengths[group])
            for group in groups
        ]
        order = lengths.new_tensor([at for group in groups for at in group])
        return self.output(torch.cat(pooled)[order.argsort()])

    def _pool(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        padding = ~length_mask(lengths, hidden.shape[1])  # [N, T]
        for layer in self.layers:
            hidden = layer(hidden, src_key_padding_mask=padding)
        # The mean holds the topic and the maximum the names; the two ends say how a sentence joins its neighbours.
        mean = hidden.masked_fill(padding[..., None], 0).sum(1) / lengths[:, None]
        peak = hidden.masked_fill(padding[..., None], -torch.inf).max(1).values
        return torch.cat([mean, peak, hidden[:, 0], hidden[torch.arange(len(hidden)), lengths - 1]], -1)


class LinearPooling(nn.Module):
    """A linear path around f and g, from the mean state and the two ends. It keeps what the base model knows."""

    def __init__(self, config: EncoderConfig, state_width: int) -> None:
        super().__init__()
        self.standardise = Standardiser(3 * state_width)
        self.dropout = nn.Dropout(config.shortcut_dropout)
        self.project = nn.Linear(3 * state_width, 2 * config.output_width, bias=False)
        nn.init.normal_(self.project.weight, std=4 / (3 * state_width) ** 0.5)
        with torch.no_grad():  # f and g start alike, so that like sentences are neighbours from the first step
            self.project.weight[config.output_width :] = self.project.weight[: config.output_width]

    def forward(self, states: Tensor, lengths: Tensor, learns_moments: bool) -> Tensor:
        """Pool the `states` [sum of T, H] of sentences of `lengths` [N] into vectors [N, E]."""
        ends = lengths.cumsum(0)
        pooled = torch.cat([pool_rows(states, lengths, "mean"), states[ends - lengths], states[ends - 1]], 1)
        if learns_moments:
            self.standardise.update(pooled)
        return _SHORTCUT_GAIN * self.project(self.dropout(cast_for(self, self.standardise(pooled)))).float()
