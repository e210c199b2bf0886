"""Sequences of unequal length. Padding is always on the right, and is told by length, never by a token's value."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch.nn.utils.rnn import pad_sequence

Tokens = list[int]
"""The token ids of one sentence or text."""


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """Return a mask [N, size] that is true inside each sequence, given their `lengths` [N]."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def pad_tokens(sequences: Sequence[Tokens], device: torch.device) -> Tensor:
    longest = max(map(len, sequences))
    return torch.tensor([tokens + [0] * (longest - len(tokens)) for tokens in sequences], device=device)


def encoder_inputs(sequences: Sequence[Tokens], device: torch.device) -> dict[str, Tensor]:
    """Return the inputs of a Hugging Face encoder. It is bidirectional, so it needs a mask for the padding."""
    tokens = pad_tokens(sequences, device)
    lengths = torch.tensor([len(row) for row in sequences], device=device)
    return {"input_ids": tokens, "attention_mask": length_mask(lengths, tokens.shape[1]).long()}


def pad_blocks(rows: Tensor, lengths: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Split `rows` [sum of lengths, E] into padded blocks [B, S, E], and return those with their lengths [B]."""
    return pad_sequence(list(rows.split(list(lengths))), batch_first=True), torch.tensor(lengths, device=rows.device)


def length_groups(lengths: Sequence[int], device: torch.device) -> Iterator[list[int]]:
    """Yield indices in groups of similar length. Padding is costly on a CPU, and small batches are on a GPU."""
    budget = 1024 if device.type == "cpu" else 16384
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        size = max(1, budget // lengths[order[start]])
        yield order[start : start + size]
        start += size


def packed_groups(lengths: Sequence[int], device: torch.device) -> Iterator[list[int]]:
    """Yield indices in order of length, in groups whose sequences fill one forward pass when they are concatenated."""
    budget = 384 if device.type == "cpu" else 16384
    group = []
    total = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        group.append(index)
        if (total := total + lengths[index]) >= budget:
            yield group
            group = []
            total = 0
    if group:
        yield group


def pool_rows(rows: Tensor, lengths: Tensor, mode: str) -> Tensor:
    """Take the sum, mean or max of each sequence: [sum of lengths, H] -> [N, H]. MPS has no `segment_reduce`."""
    return embedding_bag(torch.arange(len(rows), device=rows.device), rows, lengths.cumsum(0) - lengths, mode=mode)
