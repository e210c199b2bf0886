"""Sample token sequences from a context, each until it says that it is done."""

from collections.abc import Callable

import torch

from tdvae_stories.generation.decoder import Context, Decoder, Rows
from tdvae_stories.generation.nucleus import draw_nucleus
from tdvae_stories.models.ragged import Tokens

_CPU_ROWS = 128  # more rows at once are no faster on a CPU, and only take memory
_GPU_ROWS = 1024


def sample_tokens(
    decoder: Decoder,
    context: Context,
    count: int,
    max_tokens: int,
    top_p: float,
    generator: torch.Generator,
    is_done: Callable[[Tokens], bool] = lambda tokens: False,
) -> list[Tokens]:
    """`count` samples. A row costs nothing more once it is done."""
    samples: list[Tokens] = [[] for _ in range(count)]
    at_once = _CPU_ROWS if decoder.device.type == "cpu" else _GPU_ROWS
    for start in range(0, count, at_once):
        running = samples[start : start + at_once]
        rows = Rows(decoder, context, len(running), max_tokens)
        logits = context.logits.expand(len(running), -1)
        for length in range(1, max_tokens + 1):
            tokens = draw_nucleus(logits, top_p, generator)
            for sample, token in zip(running, tokens.tolist(), strict=True):
                sample.append(token)
            going_on = [row for row, sample in enumerate(running) if not is_done(sample)]
            if not going_on or length == max_tokens:
                break
            if len(going_on) < len(running):
                rows.keep(going_on)
                running, tokens = [running[row] for row in going_on], tokens[going_on]
            logits = rows.step(tokens)
    return samples
