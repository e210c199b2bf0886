"""Decode many samples over one stored context (as in Hydragen, Juravsky et al. 2024)."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from tdvae_stories.generation.inference_copy import inference_copy
from tdvae_stories.models.attention import HOOKED_ATTENTION, Attend, KeysValues
from tdvae_stories.models.causal_lm import CausalModel
from tdvae_stories.models.ragged import Tokens


@dataclass(frozen=True)
class Context:
    """Tokens that the model has read, their keys and values, and the logits [1, V] of the next token."""

    tokens: Tokens
    layers: KeysValues
    logits: Tensor


class Decoder:
    def __init__(self, model: CausalModel) -> None:
        self.model = inference_copy(model)
        self.model.set_attn_implementation(HOOKED_ATTENTION)
        self.device: torch.device = model.device

    def read(self, tokens: Tokens, known: Iterable[Context] = ()) -> Context:
        """Read `tokens`, less the longest start that they share with a `known` context."""
        start, layers = max(
            ((_common_length(tokens[:-1], context.tokens), context.layers) for context in known),
            key=lambda match: match[0],
            default=(0, []),
        )
        return self._extend(tokens, start, [(keys[:, :, :start], values[:, :, :start]) for keys, values in layers])

    def remember(self, context: Context, memory: KeysValues) -> Context:
        """Add the memory's slot. The last token is read again, so that the first new token already depends on it."""
        past = [
            (torch.cat([keys[:, :, :-1], slot_key], 2), torch.cat([values[:, :, :-1], slot_value], 2))
            for (keys, values), (slot_key, slot_value) in zip(context.layers, memory, strict=True)
        ]
        return self._extend(context.tokens, len(context.tokens) - 1, past)

    def logits(self, tokens: Tensor, first_position: int, attend: Attend) -> Tensor:
        """[N, T] -> [N, V], for the token after each row."""
        positions = torch.arange(first_position, first_position + tokens.shape[1], device=self.device)[None]
        output = self.model(input_ids=tokens, position_ids=positions, use_cache=False, logits_to_keep=1, attend=attend)
        return output.logits[:, -1].float()

    def _extend(self, tokens: Tokens, start: int, past: KeysValues) -> Context:
        layers: KeysValues = []

        def attend(layer: int, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
            if past:
                keys, values = torch.cat([past[layer][0], keys], 2), torch.cat([past[layer][1], values], 2)
            layers.append((keys.contiguous(), values.contiguous()))
            new, total = query.shape[2], keys.shape[2]
            visible = torch.ones(new, total, dtype=torch.bool, device=self.device).tril(total - new)
            return scaled_dot_product_attention(query, keys, values, visible, scale=scale, enable_gqa=True)

        logits = self.logits(torch.tensor([tokens[start:]], device=self.device), start, attend)
        return Context(tokens, layers, logits)


class Rows:
    """Samples in progress. Each stores its own tokens' keys and values, and all attend to the one context."""

    def __init__(self, decoder: Decoder, context: Context, count: int, max_tokens: int) -> None:
        self._decoder, self._context = decoder, context
        self._length = 0
        # [keys or values, T, N, A, D]: with time first, room that is never reached is never touched.
        self._own = [keys.new_empty(2, max_tokens, count, keys.shape[1], keys.shape[3]) for keys, _ in context.layers]

    def step(self, tokens: Tensor) -> Tensor:
        """Append one token [N] to each row, and return the next logits [N, V]."""
        logits = self._decoder.logits(tokens[:, None], len(self._context.tokens) + self._length, self._attend)
        self._length += 1
        return logits

    def keep(self, rows: list[int]) -> None:
        """Drop all other rows."""
        for layer, own in enumerate(self._own):
            own[:, : self._length, : len(rows)] = own[:, : self._length, rows]
            self._own[layer] = own[:, :, : len(rows)]

    def _attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        own = self._own[layer]
        own[0, self._length], own[1, self._length] = key[:, :, 0], value[:, :, 0]
        own_keys, own_values = rearrange(own[:, : self._length + 1], "kv t n a d -> kv n a t d")
        keys, values = (tensor[0] for tensor in self._context.layers[layer])
        # g: the query heads that share one key head.
        query = rearrange(query * scale, "n (a g) 1 d -> n a g d", a=len(keys))

        # All rows meet the context in one matrix product a head.
        on_context = rearrange(query, "n a g d -> a (n g) d") @ keys.mT
        on_own = rearrange(query @ own_keys.mT, "n a g t -> a (n g) t")
        weights = torch.cat([on_context, on_own], -1).softmax(-1)
        for_context, for_own = weights.split([keys.shape[1], self._length + 1], -1)
        mixed = rearrange(for_context @ values, "a (n g) d -> n a g d", n=len(query))
        mixed = mixed + rearrange(for_own, "a (n g) t -> n a g t", n=len(query)) @ own_values
        return rearrange(mixed, "n a g d -> n (a g) 1 d")


def _common_length(first: Tokens, second: Tokens) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
