"""Sample token sequences from contexts, each until it says that it is done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from tdvae_stories.generation.decoder import Context, Decoder, Rows
from tdvae_stories.generation.nucleus import draw_nucleus
from tdvae_stories.models.ragged import Tokens

_CPU_ROWS = 128  # more rows at once are no faster on a CPU, and only take memory
_GPU_ROWS = 1024


@dataclass(frozen=True)
class Draw:
    """`count` samples from a context. With a generator of its own, it is the same whatever is drawn beside it."""

    context: Context
    count: int
    generator: torch.Generator
    is_done: Callable[[Tokens], bool] = lambda tokens: False


def sample_tokens(decoder: Decoder, draws: Sequence[Draw], max_tokens: int, top_p: float) -> list[list[Tokens]]:
    """Each draw's samples. A row costs nothing more once it is done."""
    at_once = _CPU_ROWS if decoder.device.type == "cpu" else _GPU_ROWS
    samples: list[list[Tokens]] = [[[] for _ in range(draw.count)] for draw in draws]
    batch: list[tuple[Draw, list[Tokens]]] = []
    for draw, own in zip(draws, samples, strict=True):
        for piece in (own[start : start + at_once] for start in range(0, len(own), at_once)):
            if len(piece) + sum(len(rows) for _, rows in batch) > at_once:
                _fill(decoder, batch, max_tokens, top_p)
                batch = []
            batch.append((draw, piece))
    _fill(decoder, batch, max_tokens, top_p)
    return samples


def _fill(decoder: Decoder, batch: list[tuple[Draw, list[Tokens]]], max_tokens: int, top_p: float) -> None:
    running = [(draw, sample) for draw, samples in batch for sample in samples]
    rows = Rows(decoder, [draw.context for draw, _ in batch], [len(samples) for _, samples in batch], max_tokens)
    logits = torch.cat([draw.context.logits for draw, _ in running])
    for length in range(1, max_tokens + 1):
        groups = zip(batch, logits.split(rows.counts), strict=True)
        tokens = torch.cat([draw_nucleus(own, top_p, draw.generator) for (draw, _), own in groups if len(own)])
        for (_, sample), token in zip(running, tokens.tolist(), strict=True):
            sample.append(token)
        going_on = [row for row, (draw, sample) in enumerate(running) if not draw.is_done(sample)]
        if not going_on or length == max_tokens:
            return
        if len(going_on) < len(running):
            rows.keep(going_on)
            running, tokens = [running[row] for row in going_on], tokens[going_on]
        logits = rows.step(tokens)
