"""Quick-Thoughts (Logeswaran and Lee 2018): two encoders, f and g, whose product says that two sentences are near."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from tdvae_stories.lm.backbone import Backbone, BackboneConfig
from tdvae_stories.lm.precision import cast_for
from tdvae_stories.models.encoders.base import Encoder, EncoderConfig
from tdvae_stories.models.encoders.pooling import LinearPooling, PoolingTransformer
from tdvae_stories.models.encoders.sources import BackboneStates, PretrainedStates
from tdvae_stories.models.standardiser import Standardiser


class QuickThoughts(Encoder):
    """Encodes a sentence as [f; g], each pooled from a frozen model's states of that sentence alone.

    Args:
        config: Its `source` names a Hugging Face encoder to read. Without one, it reads the backbone.
        backbone: The language model of the stack that this is part of. Alone, it reads the second layer of GPT-2.
    """

    def __init__(self, config: EncoderConfig, backbone: Backbone | None = None) -> None:
        super().__init__(config, 2 * config.output_width)
        if backbone is None:
            backbone = self.backbone = Backbone(BackboneConfig())
        self.source = PretrainedStates(config, backbone) if config.source else BackboneStates(backbone)
        self.reads_backbone = not config.source
        # Embeddings are quicker to look up than to read from a cache.
        self.has_frozen_states = not config.skips_states and bool(config.source or backbone.config.layer != 0)
        width = self.source.width
        inputs = 2 if config.reads_embeddings else 1
        self.f = PoolingTransformer(config, inputs * width)
        self.g = PoolingTransformer(config, inputs * width)
        self.shortcuts = nn.ModuleList(LinearPooling(config, width) for _ in range(inputs) if config.shortcuts)
        self.standardisers: Any = nn.ModuleList(
            Standardiser(width) for _ in range(inputs) if config.standardises_states
        )
        if config.reads_embeddings:  # the states may join in late, and should then not upset f and g
            for weight in (self.f.project.weight[:, width:], self.g.project.weight[:, width:]):
                nn.init.zeros_(weight)

    @classmethod
    def in_stack(cls, config: EncoderConfig, backbone: Backbone) -> Self:
        return cls(config, backbone)

    def forward(self, sentences: Sequence[str], states: Sequence[Tensor] = (), learns_moments: bool = False) -> Tensor:
        inputs = [self.source.embeddings(sentences)] if self.config.reads_embeddings else []
        if not self.config.skips_states:
            inputs.append(list(states) or self.source(sentences))
        tokens = [torch.cat(rows).float() for rows in inputs]  # each [sum of T, H]
        lengths = torch.tensor([len(rows) for rows in inputs[0]], device=tokens[0].device)
        normed = cast_for(self.f, torch.cat(self._normalised(tokens, learns_moments), 1))
        vectors = torch.cat([self.f(normed, lengths), self.g(normed, lengths)], 1).float()
        for shortcut, rows in zip(self.shortcuts, tokens, strict=False):
            vectors = vectors + shortcut(rows, lengths, learns_moments)
        return vectors

    def _normalised(self, tokens: list[Tensor], learns_moments: bool) -> list[Tensor]:
        if not self.standardisers:
            return [nn.functional.layer_norm(rows, rows.shape[-1:]) for rows in tokens]
        pairs = list(zip(self.standardisers, tokens, strict=False))
        for standardise, rows in pairs if learns_moments else ():
            standardise.update(rows)
        return [standardise(rows) for standardise, rows in pairs]

    def forward_batch(self, sentences: Sequence[str], states: Sequence[Tensor]) -> Tensor:
        return self(sentences, states, learns_moments=self.training)

    def frozen_states(self, sentences: Sequence[str]) -> list[Tensor]:
        return self.source(sentences)

    def frozen_states_key(self) -> Any:
        return self.config.source, self.config.source_revision, self.config.source_layer

    def stored_weights(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.state_dict().items() if not name.startswith("source.")}

    def match(self, vectors: Tensor) -> Tensor:
        f, g = vectors.chunk(2, -1)
        return (f @ g.T).float() / (f.shape[1] ** 0.5 if self.config.scales_logits else 1)

    def loss(self, vectors: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        """Pick each sentence's neighbours from all the other sentences of the batch."""
        logits = self.match(vectors)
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
    """Return the mean cross-entropy against soft targets, over the rows that have a target."""
    totals = targets.sum(-1, keepdim=True)
    losses = -(targets / totals.clamp(min=1e-9) * logits.log_softmax(-1)).sum()
    return losses / totals.count_nonzero().clamp(min=1)
