"""Pseudo-self-attention (Ziegler et al. 2019): a sentence vector becomes one more key and value in every layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import torch
from einops import rearrange
from more_itertools import last
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from tdvae_stories.lm.architectures import Shape, final_norm, layer_states, output_layer, states_above
from tdvae_stories.lm.attention import HOOKED_ATTENTION, KeysValues, mix
from tdvae_stories.lm.precision import cast_for, float32_product
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.storage.hub import BaseModel
from tdvae_stories.storage.settings import Settings, Share

_WORD_GAIN = 0.2  # slows the word head's learning: each of its outputs moves every logit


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
    skips: NonNegativeInt = 0
    """The number of lowest layers that get no slot. At `backbone.layer`, training can start from cached states."""
    word_head: bool = False
    """The vector also raises the logits of the words that it holds, until they are written. `decode` needs that."""
    noisy_share: Share = 0.0
    """The share of sentences that train with a noisy, shrunken copy of their vector, since plans are not exact."""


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
        if config.skips >= self.shape.layers:
            raise ValueError(f"memory.skips is {config.skips}, but the backbone has {self.shape.layers} layers")
        width = (self.shape.layers - config.skips) * self.shape.key_heads * self.shape.head_width
        self.narrow = nn.Linear(vector_width, config.rank, bias=False) if config.rank else nn.Identity()
        self.widen = nn.Linear(config.rank or vector_width, width if config.tied else 2 * width, bias=False)
        self.widen.bias = nn.Parameter(torch.zeros(2 * width))  # keys and values have a bias each, even if tied
        nn.init.zeros_(self.widen.weight)
        self.words = _WordHead(vector_width, self.shape.width) if config.word_head else None

    @torch.no_grad()
    def initialise(self, lm: BaseModel, start: int) -> None:
        """Initialise the key and value bias from the start token, which is the model's attention sink.

        The slot then does no harm, and has the attention that its values need to get a gradient.
        """
        layers = _keys_values(lm, torch.tensor([start], device=lm.device))[0][self.config.skips :]
        self.widen.bias.copy_(torch.cat([tensor.flatten() for layer in layers for tensor in layer]))

    def forward(self, vectors: Tensor) -> KeysValues:
        """Turn `vectors` [S, E] into S slots in each layer that is not skipped. A slot is one more key and value."""
        moves = nn.functional.linear(self.narrow(cast_for(self, vectors)), self.widen.weight)
        sizes = {"l": self.shape.layers - self.config.skips, "a": self.shape.key_heads, "d": self.shape.head_width}
        moves, empty = (
            rearrange(rows, "s (l kv a d) -> l kv 1 a s d", **sizes) for rows in (moves, self.widen.bias[None])
        )
        slots = moves + empty
        return [(keys, values) for keys, values in [*[slots[0, :, :, :, :0]] * self.config.skips, *slots]]

    def word_bias(self, lm: BaseModel, vectors: Tensor) -> Tensor | None:
        """Return what `vectors` [S, E] add to the logits [S, V] of tokens that their sentence has not used yet."""
        if self.words is None:
            return None
        bias = float32_product(self.words(cast_for(self, vectors)), lm.get_output_embeddings().weight.T)
        return bias - bias.mean(1, keepdim=True)

    def log_probs(self, lm: BaseModel, start: int, sentences: Sequence[Tokens], vectors: Tensor) -> Tensor:
        """Return log p [T] of consecutive sentences' tokens, each given those before it and its row of `vectors`.

        This is what generation computes: the context, which opens with the token `start`, is read without any memory.
        A slot is seen only from the places that predict its sentence, the first token included.
        """
        tokens = torch.tensor([start, *chain.from_iterable(sentences)], device=vectors.device)[:-1]
        positions = torch.arange(len(tokens), device=tokens.device)
        context, states = _keys_values(lm, tokens)
        # Embeddings are looked up again, since a language model that is being tuned needs their gradient.
        hidden = states[self.config.skips] if self.config.skips else next(layer_states(lm, tokens, positions, _causal))
        return self._log_probs(lm, hidden, positions, context, sentences, vectors)

    def log_probs_alone(
        self, lm: BaseModel, start: int, sentences: Sequence[Tokens], vectors: Tensor, states: Sequence[Tensor]
    ) -> Tensor:
        """Do as `log_probs` does for sentences with no context, given `Backbone.states` after `skips` layers."""
        positions = torch.tensor([at for tokens in sentences for at in range(len(tokens))], device=vectors.device)
        with torch.no_grad():
            layers = layer_states(lm, positions.new_tensor([start]), positions[:1], _causal)
            first = next(islice(layers, self.config.skips, None))
        hidden = torch.cat([part.to(first) for rows in states for part in (first, rows[:-1])])
        return self._log_probs(lm, hidden, positions, None, sentences, vectors)

    def _log_probs(
        self,
        lm: BaseModel,
        hidden: Tensor,
        positions: Tensor,
        context: KeysValues | None,
        sentences: Sequence[Tokens],
        vectors: Tensor,
    ) -> Tensor:
        slots = self(vectors)
        labels = positions.new_tensor(list(chain.from_iterable(sentences)))
        sentence = torch.repeat_interleave(positions.new_tensor(list(map(len, sentences))))  # [T]
        sees_slot = sentence[:, None] == torch.arange(len(sentences), device=vectors.device)
        sees_itself = (sentence[:, None] == sentence).tril()
        visible = torch.cat([sees_slot, sees_itself, *([sentence[:, None] > sentence] if context else [])], 1)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            pieces = [slots[layer], (key, value), *([context[layer]] if context else [])]
            keys, values = (torch.cat(column, 2) for column in zip(*pieces, strict=True))
            return mix(query, keys, values, scale, visible)

        hidden = last(states_above(lm, hidden, self.config.skips, positions, attend))
        logits = output_layer(lm)(final_norm(lm)(hidden))
        if (bias := self.word_bias(lm, vectors)) is not None:
            place, earlier = sees_itself.tril(-1).nonzero().T
            logits = logits + bias[sentence].index_put_((place, labels[earlier]), bias.new_zeros(()))
        return -cross_entropy(logits, labels, reduction="none")


class _WordHead(nn.Module):
    """Maps a sentence vector to a direction among the language model's output embeddings."""

    def __init__(self, vector_width: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(vector_width, vector_width)
        self.output = nn.Linear(2 * vector_width, width)
        for weight in self.output.parameters():
            nn.init.zeros_(weight)

    def forward(self, vectors: Tensor) -> Tensor:
        return _WORD_GAIN * self.output(torch.cat([vectors, nn.functional.gelu(self.hidden(vectors))], -1))


def _causal(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    return mix(query, key, value, scale)


@torch.no_grad()  # a gradient here would double the backward pass
def _keys_values(lm: BaseModel, tokens: Tensor) -> tuple[KeysValues, list[Tensor]]:
    """Read `tokens` [T], and return each layer's keys and values, and the states after each number of layers.

    This also hooks the model's attention, which leaves its ordinary calls as they were.
    """
    layers: KeysValues = []

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        layers.append((key, value))
        return mix(query, key, value, scale)

    lm.set_attn_implementation(HOOKED_ATTENTION)
    return layers, list(layer_states(lm, tokens, torch.arange(len(tokens), device=tokens.device), attend))
