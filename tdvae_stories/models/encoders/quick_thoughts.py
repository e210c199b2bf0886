"""Quick-Thoughts (Logeswaran and Lee 2018): two encoders, f and g, whose product says that two sentences are near."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from tdvae_stories.models.backbone import Backbone, BackboneConfig
from tdvae_stories.models.encoders.base import Encoder, EncoderConfig
from tdvae_stories.models.encoders.sources import GPT2States, PretrainedStates
from tdvae_stories.models.precision import cast_for
from tdvae_stories.models.ragged import length_groups, length_mask


class PoolingTransformer(nn.Module):
    """f or g: transformer layers over a sentence's token states, pooled into one vector."""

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


class QuickThoughts(Encoder):
    """A sentence's vector is [f; g], each pooled from a frozen model's states of that sentence alone.

    Args:
        config: Its `source` names a Hugging Face encoder to read. Without one, it reads GPT-2.
        backbone: The GPT-2 of the stack that this is part of. Alone, it loads GPT-2 (124M) and reads its second layer.
    """

    def __init__(self, config: EncoderConfig, backbone: Backbone | None = None) -> None:
        super().__init__(config, 2 * config.output_width)
        if backbone is None:
            backbone = self.backbone = Backbone(BackboneConfig())
        self.source = PretrainedStates(config, backbone) if config.source else GPT2States(backbone)
        self.f = PoolingTransformer(config, self.source.width)
        self.g = PoolingTransformer(config, self.source.width)

    def forward(self, sentences: Sequence[str]) -> Tensor:
        return self.pool(self.source(sentences))

    def pool(self, states: Sequence[Tensor]) -> Tensor:
        """Each sentence's token states [T, H] -> [N, E]. Training calls it on states from a cache."""
        device = states[0].device
        order, vectors = [], []
        for group in length_groups([len(sentence) for sentence in states], device):
            padded = pad_sequence([states[index] for index in group], batch_first=True).float()  # [N, T, H]
            padded = cast_for(self.f, nn.functional.layer_norm(padded, padded.shape[-1:]))
            lengths = torch.tensor([len(states[index]) for index in group], device=device)
            vectors.append(torch.cat([self.f(padded, lengths), self.g(padded, lengths)], -1))
            order += group
        return torch.cat(vectors)[torch.tensor(order, device=device).argsort()].float()

    def loss(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        """Pick each sentence's neighbours from all the other sentences of the batch."""
        f, g = vectors.chunk(2, -1)
        logits = (f @ g.T).float() / f.shape[1] ** 0.5  # [N, N]
        index = torch.arange(len(vectors), device=vectors.device)
        offsets = index[None] - index[:, None]
        logits = logits.masked_fill(offsets == 0, torch.finfo(logits.dtype).min)

        block = torch.repeat_interleave(lengths)
        weights = logits.new_tensor([0, *self.config.neighbour_weights, 0])
        targets = weights[offsets.abs().clamp(max=len(weights) - 1)] * (block[None] == block[:, None])
        if not self.config.directed:
            return {"quick_thoughts": _soft_cross_entropy(logits, targets)}
        targets = targets * (offsets > 0)
        both_ways = _soft_cross_entropy(logits, targets) + _soft_cross_entropy(logits.T, targets.T)
        return {"quick_thoughts": both_ways / 2}


def _soft_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean over the rows that have a target."""
    totals = targets.sum(-1, keepdim=True)
    losses = -(targets / totals.clamp(min=1e-9) * logits.log_softmax(-1)).sum()
    return losses / totals.count_nonzero().clamp(min=1)
