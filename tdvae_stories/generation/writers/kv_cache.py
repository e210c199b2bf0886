"""Decode many samples over one stored context (as in Hydragen, Juravsky et al. 2024)."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from tdvae_stories.models.attention import Attend, KeysValues
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.storage.base_models import BaseModel


@dataclass(frozen=True)
class KVCache:
    """Tokens that the model has read, their keys and values, and the logits [1, V] of the next token."""

    tokens: Tokens
    layers: KeysValues
    logits: Tensor


class Decoder:
    """Runs a causal model, whose attention is hooked, over keys and values that are kept here."""

    def __init__(self, model: BaseModel) -> None:
        self.model = model
        self.device: torch.device = model.device

    def prefill(self, tokens: Tokens, known: Iterable[KVCache] = ()) -> KVCache:
        """Read `tokens`, less the longest start that they share with a `known` context."""
        start, layers = max(
            ((_common_length(tokens[:-1], context.tokens), context.layers) for context in known),
            key=lambda match: match[0],
            default=(0, []),
        )
        return self._extend(tokens, start, [(keys[:, :, :start], values[:, :, :start]) for keys, values in layers])

    def with_memory(self, context: KVCache, memory: KeysValues) -> KVCache:
        """Add the memory's slot. The last token is read again, so that the first new token already depends on it."""
        past = [
            (torch.cat([keys[:, :, :-1], slot_key], 2), torch.cat([values[:, :, :-1], slot_value], 2))
            for (keys, values), (slot_key, slot_value) in zip(context.layers, memory, strict=True)
        ]
        return self._extend(context.tokens, len(context.tokens) - 1, past)

    def logits(self, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        """[N, T] -> [N, V], for the token after each row."""
        output = self.model(input_ids=tokens, position_ids=positions, use_cache=False, logits_to_keep=1, attend=attend)
        return output.logits[:, -1].float()

    def _extend(self, tokens: Tokens, start: int, past: KeysValues) -> KVCache:
        layers: KeysValues = []

        def attend(layer: int, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
            if past:
                keys, values = torch.cat([past[layer][0], keys], 2), torch.cat([past[layer][1], values], 2)
            layers.append((keys.contiguous(), values.contiguous()))
            new, total = query.shape[2], keys.shape[2]
            visible = torch.ones(new, total, dtype=torch.bool, device=self.device).tril(total - new)
            return scaled_dot_product_attention(query, keys, values, visible, scale=scale, enable_gqa=True)

        positions = torch.arange(start, len(tokens), device=self.device)[None]
        return KVCache(
            tokens, layers, self.logits(torch.tensor([tokens[start:]], device=self.device), positions, attend)
        )


class DecodeBatch:
    """Samples in progress, `counts[i]` of them from `contexts[i]`. Each stores only its own tokens' keys and values.

    A step with few rows is spent waiting for the weights, so rows of different contexts take their steps together.
    """

    def __init__(self, decoder: Decoder, contexts: Sequence[KVCache], counts: Sequence[int], max_tokens: int) -> None:
        self._decoder, self._contexts, self.counts = decoder, contexts, list(counts)
        self._length = 0
        # [keys or values, T, N, A, D]: with time first, room that is never reached is never touched.
        layers = contexts[0].layers
        self._written = [keys.new_empty(2, max_tokens, sum(counts), keys.shape[1], keys.shape[3]) for keys, _ in layers]

    def decode_one_token(self, tokens: Tensor) -> Tensor:
        """Append one token [N] to each row, and return the next logits [N, V]."""
        positions = [[len(self._contexts[group].tokens) + self._length] for group in self._groups()]
        logits = self._decoder.logits(tokens[:, None], tokens.new_tensor(positions), self._attend)
        self._length += 1
        return logits

    def keep(self, rows: list[int]) -> None:
        """Drop all other rows."""
        groups = self._groups()
        kept = Counter(groups[row] for row in rows)
        self.counts = [kept[group] for group in range(len(self.counts))]
        for layer, written in enumerate(self._written):
            written[:, : self._length, : len(rows)] = written[:, : self._length, rows]
            self._written[layer] = written[:, :, : len(rows)]

    def _groups(self) -> list[int]:
        return [group for group, count in enumerate(self.counts) for _ in range(count)]

    def _attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        written = self._written[layer]
        written[0, self._length], written[1, self._length] = key[:, :, 0], value[:, :, 0]
        written = rearrange(written[:, : self._length + 1], "kv t n a d -> kv n a t d")
        groups = zip(self._contexts, (query * scale).split(self.counts), written.split(self.counts, 1), strict=True)
        return torch.cat([_attend(rows, *context.layers[layer], *kv) for context, rows, kv in groups if len(rows)])


def _attend(query: Tensor, keys: Tensor, values: Tensor, row_keys: Tensor, row_values: Tensor) -> Tensor:
    """One softmax over the context [1, A, T, D] and each row's own tokens [N, A, T, D]."""
    # g: the query heads that share one key head.
    query = rearrange(query, "n (a g) 1 d -> n a g d", a=keys.shape[1])
    # All rows meet the context in one matrix product a head.
    on_context = rearrange(query, "n a g d -> a (n g) d") @ keys[0].mT
    on_row = rearrange(query @ row_keys.mT, "n a g t -> a (n g) t")
    for_context, for_row = torch.cat([on_context, on_row], -1).softmax(-1).split([keys.shape[2], row_keys.shape[2]], -1)
    mixed = rearrange(for_context @ values[0], "a (n g) d -> n a g d", n=len(query))
    mixed = mixed + rearrange(for_row, "a (n g) t -> n a g t", n=len(query)) @ row_values
    return rearrange(mixed, "n a g d -> n (a g) 1 d")


def _common_length(first: Tokens, second: Tokens) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
