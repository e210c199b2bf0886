"""Top-p sampling without sorting the vocabulary."""

import torch
from torch import Tensor

_TRIES = 8


def draw_nucleus(logits: Tensor, top_p: float, generator: torch.Generator) -> Tensor:
    """Sample one token [N] for each row of `logits` [N, V], from the smallest set of tokens that holds `top_p`.

    Draw from the whole distribution, and accept when the likelier tokens hold less than `top_p`. At least that share
    of draws pass, and they follow the top-p distribution exactly. Tokens that tie at the edge are all in.
    """
    probs = logits.softmax(-1)
    chosen = torch.empty(len(probs), dtype=torch.long, device=probs.device)
    waiting = torch.arange(len(probs), device=probs.device)
    for _ in range(_TRIES):
        tokens = _draw(probs, generator)
        chosen[waiting] = tokens
        likelier = (probs - probs.gather(1, tokens[:, None])).sign_().relu_().mul_(probs).sum(-1)
        rejected = likelier >= top_p
        if not rejected.any():
            return chosen
        waiting = waiting[rejected]
        probs = probs[rejected]
    # A small top_p rejects nearly everything, so the rows that are left pay for a sort.
    ranked = probs.sort(-1, descending=True).values
    edge = ranked.masked_fill(ranked.cumsum(-1) - ranked >= top_p, 1).amin(-1, keepdim=True)
    chosen[waiting] = _draw(probs * (probs >= edge), generator)
    return chosen


def _draw(weights: Tensor, generator: torch.Generator) -> Tensor:
    """Sample by one uniform number a row, where `torch.multinomial` draws one a token. The generator is on the CPU."""
    cumulative = weights.cumsum(-1)
    uniform = 1 - torch.rand(len(weights), 1, generator=generator).to(weights.device)
    return torch.searchsorted(cumulative, uniform * cumulative[:, -1:])[:, 0]
