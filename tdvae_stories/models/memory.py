"""Pseudo-self-attention (Ziegler et al. 2019): a sentence vector becomes one more key and value in every layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from einops import rearrange
from pydantic import PositiveInt
from torch import Tensor, nn

from tdvae_stories.lm.architectures import Shape, label_log_probs
from tdvae_stories.lm.attention import HOOKED_ATTENTION, KeysValues, mix
from tdvae_stories.lm.precision import cast_for
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.storage.hub import BaseModel
from tdvae_stories.storage.settings import Settings, Share


@dataclass
class MemoryConfig(Settings):
    enabled: bool = False
    """Whether the stack has a memory."""
    rank: PositiveInt | None = None
    """Factor the linear map through this width, to make it small. null keeps it whole."""
    trains_encoder: bool = False
    """Let the memory's loss train the sentence encoder, as the paper's appendix does and its code does not."""
    tied: bool = False
    """One vector a layer moves both its key and its value, as in the paper. That halves the weights."""
    predicted_share: Share = 0.0
    """The share of sentences that train with the planner's prediction, as generation has it, not their own vector."""


class Memory(nn.Module):
    """Conditions a causal language model on a vector, without changing the model.

    Args:
        config: The settings. Their `enabled` matters only to a whole stack.
        vector_width: E, the width of a sentence vector.
        architecture: The language model's `config`, from transformers.
    """

    def __init__(self, config: MemoryConfig, vector_width: int, architecture: Any) -> None:
        super().__init__()
        self.config = config
        self.shape = Shape.of(architecture)
        width = self.shape.layers * self.shape.key_heads * self.shape.head_width
        self.narrow = nn.Linear(vector_width, config.rank, bias=False) if config.rank else nn.Identity()
        self.widen = nn.Linear(config.rank or vector_width, width if config.tied else 2 * width, bias=False)
        self.widen.bias = nn.Parameter(torch.zeros(2 * width))  # keys and values have a bias each, even if tied
        nn.init.zeros_(self.widen.weight)

    @torch.no_grad()
    def initialise(self, lm: BaseModel, start: int) -> None:
        """Initialise the key and value bias from the start token, which is the model's attention sink.

        The slot then does no harm, and has the attention that its values need to get a gradient.
        """
        layers = _keys_values(lm, torch.tensor([start], device=lm.device))
        self.widen.bias.copy_(torch.cat([tensor.flatten() for layer in layers for tensor in layer]))

    def forward(self, vectors: Tensor) -> KeysValues:
        """Turn `vectors` [S, E] into S slots in each layer. A slot is one more key and value."""
        moves = nn.functional.linear(self.narrow(cast_for(self, vectors)), self.widen.weight)
        sizes = {"l": self.shape.layers, "a": self.shape.key_heads, "d": self.shape.head_width}
        moves, empty = (
            rearrange(rows, "s (l kv a d) -> l kv 1 a s d", **sizes) for rows in (moves, self.widen.bias[None])
        )
        return [(keys, values) for keys, values in moves + empty]

    def log_probs(self, lm: BaseModel, start: int, sentences: Sequence[Tokens], vectors: Tensor) -> Tensor:
        """Return log p [T] of consecutive sentences' tokens, each given those before it and its row of `vectors`.

        This is what generation computes: the context, which opens with the token `start`, is read without any memory.
        A slot is seen only from the places that predict its sentence, the first token included.
        """
        tokens = torch.tensor([start, *chain.from_iterable(sentences)], device=vectors.device)
        context = _keys_values(lm, tokens[:-1])
        slots = self(vectors)
        sentence = torch.repeat_interleave(tokens.new_tensor(list(map(len, sentences))))  # [T]
        sees_context = sentence[:, None] > sentence
        sees_slot = sentence[:, None] == torch.arange(len(sentences), device=vectors.device)
        sees_itself = (sentence[:, None] == sentence).tril()
        visible = torch.cat([sees_context, sees_slot, sees_itself], 1)  # [T, T + S + T]

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            keys, values = (
                torch.cat(pieces, 2) for pieces in zip(context[layer], slots[layer], (key, value), strict=True)
            )
            return mix(query, keys, values, scale, visible)

        hidden = lm.base_model(input_ids=tokens[None, :-1], use_cache=False, attend=attend).last_hidden_state
        return label_log_probs(lm, hidden[0], tokens[1:])


@torch.no_grad()  # a gradient here would double the backward pass
def _keys_values(lm: BaseModel, tokens: Tensor) -> KeysValues:
    """Read `tokens` [T]. This also hooks the model's attention, which leaves its ordinary calls as they were."""
    layers: KeysValues = []

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        layers.append((key, value))
        return mix(query, key, value, scale)

    lm.set_attn_implementation(HOOKED_ATTENTION)
    lm.base_model(input_ids=tokens[None], use_cache=False, attend=attend)
    return layers
