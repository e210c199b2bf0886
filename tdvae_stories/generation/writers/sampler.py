"""Sample token sequences from stored contexts, each until it says that it is done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from tdvae_stories.generation.writers.kv_cache import DecodeBatch, Decoder, KVCache
from tdvae_stories.generation.writers.nucleus import draw_nucleus
from tdvae_stories.generation.writers.token_rules import TokenRules
from tdvae_stories.models.ragged import Tokens

_CPU_ROWS = 128  # more rows at once are no faster on a CPU, and only take memory
_GPU_ROWS = 1024


@dataclass(frozen=True)
class SampleRequest:
    """`count` samples from a context. With a generator of its own, it is the same whatever is drawn beside it."""

    context: KVCache
    count: int
    generator: torch.Generator
    is_done: Callable[[Tokens], bool] = lambda tokens: False
    rules: TokenRules | None = None
    unguided: KVCache | None = None
    """For guidance: the context without the story. All requests of one call have it, or none."""


def sample_tokens(
    decoder: Decoder, requests: Sequence[SampleRequest], max_tokens: int, top_p: float
) -> list[list[Tokens]]:
    """Each request's samples. A row costs nothing more once it is done."""
    at_once = _CPU_ROWS if decoder.device.type == "cpu" else _GPU_ROWS
    results: list[list[Tokens]] = [[[] for _ in range(request.count)] for request in requests]
    batch: list[tuple[SampleRequest, list[Tokens]]] = []
    for request, samples in zip(requests, results, strict=True):
        for piece in (samples[start : start + at_once] for start in range(0, len(samples), at_once)):
            if len(piece) + sum(len(rows) for _, rows in batch) > at_once:
                _fill(decoder, batch, max_tokens, top_p)
                batch = []
            batch.append((request, piece))
    _fill(decoder, batch, max_tokens, top_p)
    return results


def _fill(decoder: Decoder, batch: list[tuple[SampleRequest, list[Tokens]]], max_tokens: int, top_p: float) -> None:
    """Grow the batch's samples in place. With guidance each has a second row, and those follow all the first ones."""
    contexts = [request.context for request, _ in batch] + [
        request.unguided for request, _ in batch if request.unguided
    ]
    copies = len(contexts) // len(batch)
    rows = DecodeBatch(decoder, contexts, [len(samples) for _, samples in batch] * copies, max_tokens)
    logits = [context.logits.expand(count, -1) for context, count in zip(contexts, rows.counts, strict=True)]
    for length in range(1, max_tokens + 1):
        for index, (request, samples) in enumerate(batch):
            if samples:
                unguided = logits[len(batch) + index] if request.unguided else None
                scores = request.rules.apply(logits[index], samples, unguided) if request.rules else logits[index]
                for sample, token in zip(samples, draw_nucleus(scores, top_p, request.generator).tolist(), strict=True):
                    sample.append(token)
        goes_on = [not request.is_done(sample) for request, samples in batch for sample in samples]
        if not any(goes_on) or length == max_tokens:
            return
        if not all(goes_on):
            rows.keep([row for row, stays in enumerate(goes_on * copies) if stays])
            stays = iter(goes_on)
            batch = [(request, [sample for sample in samples if next(stays)]) for request, samples in batch]
        tokens = torch.tensor(
            [sample[-1] for _, samples in batch for sample in samples] * copies, device=decoder.device
        )
        logits = list(rows.decode_one_token(tokens).split(rows.counts))
