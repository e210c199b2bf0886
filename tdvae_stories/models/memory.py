"""Pseudo-self-attention (Ziegler et al. 2019): a sentence vector becomes one more key and value in every layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from tdvae_stories.models.attention import KeysValues
from tdvae_stories.models.backbone import Backbone
from tdvae_stories.models.causal_lm import label_log_probs
from tdvae_stories.models.ragged import Tokens


@dataclass
class MemoryConfig:
    enabled: bool = False
    rank: int | None = None
    """Factor the linear map through this width, to make it small. null keeps it whole."""
    trains_encoder: bool = False
    """Let the memory's loss train the sentence encoder, as the paper's appendix does and its code does not."""


class Memory(nn.Module):
    def __init__(self, config: MemoryConfig, vector_width: int, backbone: Backbone) -> None:
        super().__init__()
        self.config = config
        self.layers, self.heads = backbone.lm.config.n_layer, backbone.lm.config.n_head
        self.narrow = nn.Linear(vector_width, config.rank, bias=False) if config.rank else nn.Identity()
        self.widen = nn.Linear(config.rank or vector_width, self.layers * 2 * backbone.width)
        # The slot starts as a twin of the start token, where GPT-2's heads rest their spare attention. It then does
        # no harm, and has the attention that its values need to get a gradient.
        with torch.no_grad():
            start = _read(backbone, torch.tensor([backbone.tokenizer.eos_token_id], device=backbone.lm.device))
            self.widen.bias.copy_(torch.cat([tensor.flatten() for layer in start for tensor in layer]))
            self.widen.weight.zero_()

    def forward(self, vectors: Tensor) -> KeysValues:
        """[S, E] -> S slots in each layer."""
        slots = self.widen(self.narrow(vectors))
        slots = rearrange(slots, "s (l kv a d) -> l kv 1 a s d", l=self.layers, kv=2, a=self.heads)
        return [(keys, values) for keys, values in slots]

    def log_probs(self, backbone: Backbone, sentences: Sequence[Tokens], vectors: Tensor) -> Tensor:
        """log p [T] of the tokens of consecutive sentences, each given those before it and its own row of `vectors`.

        This is what generation computes: the context is read without any memory, and a slot is seen only from the
        places that predict its sentence, the first token included.
        """
        device = vectors.device
        tokens = torch.tensor([backbone.tokenizer.eos_token_id, *chain.from_iterable(sentences)], device=device)
        inputs, labels = tokens[:-1], tokens[1:]
        context, slots = _read(backbone, inputs), self(vectors)

        sentence = torch.repeat_interleave(torch.tensor([len(tokens) for tokens in sentences], device=device))
        sees_context = sentence[:, None] > sentence
        sees_slot = sentence[:, None] == torch.arange(len(sentences), device=device)
        sees_own = (sentence[:, None] == sentence).tril()
        visible = torch.cat([sees_context, sees_slot, sees_own], 1)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            keys, values = (
                torch.cat(parts, 2) for parts in zip(context[layer], slots[layer], (key, value), strict=True)
            )
            return scaled_dot_product_attention(query, keys, values, visible, scale=scale)

        hidden = backbone.lm.transformer(input_ids=inputs[None], use_cache=False, attend=attend).last_hidden_state
        return label_log_probs(backbone.lm, hidden[0], labels)


def _read(backbone: Backbone, tokens: Tensor) -> KeysValues:
    """The keys and values of `tokens` [T]. They carry no gradient, which would double the backward pass."""
    layers: KeysValues = []

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        layers.append((key, value))
        return scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale)

    with torch.no_grad():
        backbone.lm.transformer(input_ids=tokens[None], use_cache=False, attend=attend)
    return layers
