"""Pseudo-self-attention (Ziegler et al. 2019): a sentence vector becomes one more key and value in every layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from tdvae_stories.models.attention import HOOKED_ATTENTION, KeysValues
from tdvae_stories.models.causal_lm import gpt2_log_probs
from tdvae_stories.models.precision import cast_for
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.storage.base_models import BaseModel


@dataclass
class MemoryConfig:
    enabled: bool = False
    rank: int | None = None
    """Factor the linear map through this width, to make it small. null keeps it whole."""
    trains_encoder: bool = False
    """Let the memory's loss train the sentence encoder, as the paper's appendix does and its code does not."""
    tied: bool = False
    """One vector a layer moves both its key and its value, as in the paper. That halves the weights."""
    predicted_share: float = 0.0
    """The share of sentences that train with the planner's prediction, as generation has it, not their own vector."""


class Memory(nn.Module):
    """Conditions GPT-2 on a vector, without changing GPT-2.

    Args:
        config: Its `enabled` matters only to a whole stack.
        vector_width: E.
        architecture: The GPT-2's `config`, from transformers.
    """

    def __init__(self, config: MemoryConfig, vector_width: int, architecture: Any) -> None:
        super().__init__()
        self.config = config
        self.layers, self.heads = architecture.n_layer, architecture.n_head
        width = self.layers * architecture.n_embd
        self.narrow = nn.Linear(vector_width, config.rank, bias=False) if config.rank else nn.Identity()
        self.widen = nn.Linear(config.rank or vector_width, width if config.tied else 2 * width, bias=False)
        self.widen.bias = nn.Parameter(torch.zeros(2 * width))  # the empty slot: keys and values apart, even if tied
        nn.init.zeros_(self.widen.weight)

    @torch.no_grad()
    def imitate(self, gpt2: BaseModel, start: int) -> None:
        """Before training: make the empty slot a twin of the start token, where GPT-2 rests its spare attention.

        The slot then does no harm, and has the attention that its values need to get a gradient.
        """
        layers = _keys_values(gpt2, torch.tensor([start], device=gpt2.device))
        self.widen.bias.copy_(torch.cat([tensor.flatten() for layer in layers for tensor in layer]))

    def forward(self, vectors: Tensor) -> KeysValues:
        """[S, E] -> S slots in each layer."""
        moves = nn.functional.linear(self.narrow(cast_for(self, vectors)), self.widen.weight)
        shape = {"pattern": "s (l kv a d) -> l kv 1 a s d", "l": self.layers, "a": self.heads}
        slots = rearrange(moves, kv=2 - self.config.tied, **shape) + rearrange(self.widen.bias[None], kv=2, **shape)
        return [(keys, values) for keys, values in slots]

    def log_probs(self, gpt2: BaseModel, start: int, sentences: Sequence[Tokens], vectors: Tensor) -> Tensor:
        """log p [T] of the tokens of consecutive sentences, each given those before it and its row of `vectors`.

        This is what generation computes: the context, which opens with the token `start`, is read without any memory.
        A slot is seen only from the places that predict its sentence, the first token included.
        """
        device = vectors.device
        tokens = torch.tensor([start, *chain.from_iterable(sentences)], device=device)
        inputs, labels = tokens[:-1], tokens[1:]
        context, slots = _keys_values(gpt2, inputs), self(vectors)

        sentence = torch.repeat_interleave(torch.tensor([len(tokens) for tokens in sentences], device=device))  # [T]
        sees_context = sentence[:, None] > sentence
        sees_slot = sentence[:, None] == torch.arange(len(sentences), device=device)
        sees_itself = (sentence[:, None] == sentence).tril()
        visible = torch.cat([sees_context, sees_slot, sees_itself], 1)  # [T, T + S + T]

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            pieces = zip(context[layer], slots[layer], (key, value), strict=True)
            keys, values = (torch.cat(piece, 2) for piece in pieces)
            return scaled_dot_product_attention(query, keys, values, visible, scale=scale)

        hidden = gpt2.transformer(input_ids=inputs[None], use_cache=False, attend=attend).last_hidden_state
        return gpt2_log_probs(gpt2, hidden[0], labels)


@torch.no_grad()  # a gradient here would double the backward pass
def _keys_values(gpt2: BaseModel, tokens: Tensor) -> KeysValues:
    """Of `tokens` [T]. It also hooks GPT-2's attention, which leaves its ordinary calls as they were."""
    layers: KeysValues = []

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        layers.append((key, value))
        return scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale)

    gpt2.set_attn_implementation(HOOKED_ATTENTION)
    gpt2.transformer(input_ids=tokens[None], use_cache=False, attend=attend)
    return layers
