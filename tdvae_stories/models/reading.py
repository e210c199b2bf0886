"""What GPT-2 makes of a story's tokens when it reads them in context: their losses, and its states."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from tdvae_stories.models.backbone import Backbone
from tdvae_stories.models.causal_lm import output_layer
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.report.progress import track

_WINDOW = 768
_OVERLAP = 1 / 6  # of a window, read again as the context of the next
_LOGITS_AT_ONCE = 128  # rows
_PACKED_LOGITS_AT_ONCE = 32  # a packed layer is no faster with more, which leave holes in the heap over a long text


class Observer(Protocol):
    """Says what to keep of a reading, besides the log-probabilities."""

    layers: list[int]

    def describe(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        """GPT-2's predictions [T, V] and the tokens that came [T] -> [T, P]."""


@dataclass(frozen=True)
class Reading:
    """One row a token."""

    tokens: Tensor
    log_probs: Tensor
    predictions: Tensor
    """[T, P], from the observer."""
    states: Tensor
    """[T, L * H], after each of the observer's layers."""

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(*(tensor[rows] for tensor in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


def read_in_windows(
    backbone: Backbone, tokens: Tokens, observer: Observer | None = None, progress: bool = False
) -> Iterator[Reading]:
    """Readings that follow each other and cover `tokens`, in linear time."""
    size = window_size(backbone)
    overlap = int(size * _OVERLAP)
    for first in track(range(0, max(1, len(tokens) - overlap), size - overlap), "Reading passages", progress):
        yield read_branches(backbone, tokens[first : first + size], [], observer, skip=overlap if first else 0)[0]


def window_size(backbone: Backbone) -> int:
    return min(_WINDOW, backbone.lm.config.n_positions - 1)


@torch.no_grad()
def read_branches(
    backbone: Backbone, context: Tokens, branches: Sequence[Tokens], observer: Observer | None = None, skip: int = 0
) -> list[Reading]:
    """The readings of `context[skip:]`, and of each branch as if it alone came next. It takes one pass."""
    lm, device = backbone.reading_lm, backbone.placement.device
    gpt, stem = lm.transformer, [backbone.tokenizer.eos_token_id, *context]
    tokens = torch.tensor([*stem, *chain.from_iterable(branches)], device=device)
    positions = [*range(len(stem)), *(len(stem) + at for branch in branches for at in range(len(branch)))]
    sizes = [len(stem), *map(len, branches)]
    piece = torch.repeat_interleave(torch.tensor(sizes, device=device))
    visible = ((piece[:, None] == piece) | (piece == 0)).tril() if branches else None

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        return scaled_dot_product_attention(query, key, value, visible, is_causal=visible is None, scale=scale)

    hidden, rows = (gpt.wte(tokens) + gpt.wpe.weight[positions])[None], slice(1 + skip, None)  # [1, T, H]
    states = [hidden[0, rows, :0]]
    for layer, block in enumerate(gpt.h, 1):
        hidden = block(hidden, attend=attend)
        if observer and layer in observer.layers:
            states.append(hidden[0, rows])

    # A token is predicted at the place before it, and a branch's first at the context's end.
    before = torch.arange(-1, len(tokens) - 1, device=device)
    before[list(accumulate(sizes))[:-1]] = len(context)
    log_probs, predictions = [], []
    logits_of = output_layer(lm)
    at_once = _LOGITS_AT_ONCE if lm is backbone.lm else _PACKED_LOGITS_AT_ONCE
    for places, came in zip(before[rows].split(at_once), tokens[rows].split(at_once), strict=True):
        everything = logits_of(gpt.ln_f(hidden[0, places])).log_softmax(-1)  # [rows, V]
        log_probs.append(everything.gather(1, came[:, None])[:, 0])
        predictions.append(observer.describe(everything, came) if observer else everything.new_zeros(len(came), 0))
    whole = Reading(tokens[rows], torch.cat(log_probs), torch.cat(predictions), torch.cat(states, -1))
    ends = list(accumulate([len(context) - skip, *sizes[1:]]))
    return [whole[start:end] for start, end in zip([0, *ends], ends, strict=False)]
