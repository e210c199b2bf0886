"""Decode many samples over one stored context (as in Hydragen, Juravsky et al. 2024)."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from more_itertools import ilen, longest_common_prefix
from torch import Tensor

from tdvae_stories.lm.attention import Attend, KeysValues, mix
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.storage.hub import BaseModel


@dataclass(frozen=True)
class KVCache:
    """Tokens that the model has read, their keys and values, and the logits [1, V] of the next token."""

    tokens: Tokens
    layers: KeysValues
    logits: Tensor


def prefill(model: BaseModel, tokens: Tokens, known: Iterable[KVCache] = ()) -> KVCache:
    """Run the model on `tokens`, reusing the longest prefix that a `known` cache holds. Attention must be hooked."""
    matches = ((_common_length(tokens[:-1], context.tokens), context.layers) for context in known)
    start, layers = max(matches, key=lambda match: match[0], default=(0, []))
    return _extend(model, tokens, start, [(keys[:, :, :start], values[:, :, :start]) for keys, values in layers])


def with_memory(model: BaseModel, context: KVCache, memory: KeysValues) -> KVCache:
    """Add the memory's key and value. The last token is read again, so that the first new token depends on them."""
    past = [
        (torch.cat([keys[:, :, :-1], slot_key], 2), torch.cat([values[:, :, :-1], slot_value], 2))
        for (keys, values), (slot_key, slot_value) in zip(context.layers, memory, strict=True)
    ]
    return _extend(model, context.tokens, len(context.tokens) - 1, past)


def _extend(model: BaseModel, tokens: Tokens, start: int, past: KeysValues) -> KVCache:
    layers: KeysValues = []

    def attend(layer: int, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        if past:
            keys = torch.cat([past[layer][0], keys], 2)
            values = torch.cat([past[layer][1], values], 2)
        layers.append((keys.contiguous(), values.contiguous()))
        visible = torch.ones(query.shape[2], keys.shape[2], dtype=torch.bool, device=query.device)
        return mix(query, keys, values, scale, visible.tril(keys.shape[2] - query.shape[2]))

    new = torch.tensor([[tokens[start:]], [range(start, len(tokens))]], device=model.device)
    return KVCache(tokens, layers, _next_logits(model, new[0], new[1], attend))


def _next_logits(model: BaseModel, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
    """Return the logits [N, V] of the token after each row of `tokens` [N, T]."""
    output = model(input_ids=tokens, position_ids=positions, use_cache=False, logits_to_keep=1, attend=attend)
    return output.logits[:, -1].float()


class DecodeBatch:
    """Samples in progress, `counts[i]` of them from `contexts[i]`. Each stores only its own tokens' keys and values.

    A step with few rows is spent waiting for the weights, so rows of different contexts take their steps together.
    """

    def __init__(self, model: BaseModel, contexts: Sequence[KVCache], counts: Sequence[int], max_tokens: int) -> None:
        self._model = model
        self._contexts = contexts
        self.counts = list(counts)
        self._length = 0
        # [keys or values, T, N, A, D]: with time first, room that is never reached is never touched.
        layers = contexts[0].layers
        self._written = [keys.new_empty(2, max_tokens, sum(counts), keys.shape[1], keys.shape[3]) for keys, _ in layers]

    def decode_one_token(self, tokens: Tokens) -> Tensor:
        """Append one token to each row, and return the next logits [N, V]."""
        positions = [len(self._contexts[group].tokens) + self._length for group in self._groups()]
        inputs = torch.tensor([tokens, positions], device=self._model.device)[..., None]
        logits = _next_logits(self._model, inputs[0], inputs[1], self._attend)
        self._length += 1
        return logits

    def keep(self, rows: list[int]) -> None:
        """Keep these rows, and drop all others."""
        groups = self._groups()
        kept = Counter(groups[row] for row in rows)
        self.counts = [kept[group] for group in range(len(self.counts))]
        index = torch.tensor(rows, device=self._model.device)
        for layer, written in enumerate(self._written):
            written[:, : self._length, : len(rows)] = written[:, : self._length, index]
            self._written[layer] = written[:, :, : len(rows)]

    def _groups(self) -> list[int]:
        return [group for group, count in enumerate(self.counts) for _ in range(count)]

    def _attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        written = self._written[layer]
        written[0, self._length] = key[:, :, 0]
        written[1, self._length] = value[:, :, 0]
        written = written[:, : self._length + 1].permute(0, 2, 3, 1, 4)  # [keys or values, N, A, T, D]
        groups = zip(self._contexts, (query * scale).split(self.counts), written.split(self.counts, 1), strict=True)
        return torch.cat([_attend(rows, *context.layers[layer], *kv) for context, rows, kv in groups if len(rows)])


def _attend(query: Tensor, keys: Tensor, values: Tensor, row_keys: Tensor, row_values: Tensor) -> Tensor:
    """Attend, with one softmax, over the shared context [1, A, T, D] and each row's own tokens [N, A, T, D].

    This runs for every layer of every token, so it reshapes without einops. G query heads share each key head.
    """
    count, heads, _, width = row_keys.shape
    grouped = query.reshape(count, heads, -1, width)  # [N, A, G, D]
    # All rows meet the context in one matrix product a head.
    on_context = grouped.transpose(0, 1).flatten(1, 2) @ keys[0].mT
    on_row = (grouped @ row_keys.mT).transpose(0, 1).flatten(1, 2)
    for_context, for_row = torch.cat([on_context, on_row], -1).softmax(-1).split([keys.shape[2], row_keys.shape[2]], -1)
    mixed = (for_context @ values[0]).unflatten(1, (count, -1)).transpose(0, 1)
    return (mixed + for_row.unflatten(1, (count, -1)).transpose(0, 1) @ row_values).reshape(query.shape)


def _common_length(first: Tokens, second: Tokens) -> int:
    return ilen(longest_common_prefix([first, second]))
