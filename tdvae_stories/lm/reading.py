"""What the language model makes of a story's tokens when it reads them in context: their losses, and its states."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

from tdvae_stories.lm.architectures import final_norm, layer_states, output_layer
from tdvae_stories.lm.attention import mix
from tdvae_stories.lm.backbone import Backbone
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.text.passages import passages

_WINDOW = 768
_OVERLAP = 1 / 6  # of a window, read again as the context of the next
_ANCHORED_OVERLAP = 1 / 10
_REACH = 1 / 3
_LOGITS_AT_ONCE = 128  # rows
_PACKED_LOGITS_AT_ONCE = 32  # a packed layer is no faster with more, which leave holes in the heap over a long text


class Observer(Protocol):
    """The interface that says which states and features to keep from a forward pass, besides log-probabilities."""

    layers: list[int]
    """The states are kept after each of these numbers of layers."""

    def describe(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        """Turn the predicted distributions [T, V] and the actual tokens [T] into features [T, P]."""


@dataclass(frozen=True)
class Reading:
    """The language model's output for some tokens, with one row a token."""

    tokens: Tensor
    log_probs: Tensor
    predictions: Tensor
    """The observer's features [T, P] of the predicted distributions."""
    states: Tensor
    """The states [T, L * H] after each of the observer's L layers."""

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(*(tensor[rows] for tensor in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


def reading_window(backbone: Backbone) -> int:
    return min(_WINDOW, backbone.room)


class Window(NamedTuple):
    """Tokens to read in one pass. The first `skip` are only context, and belong to the window before."""

    tokens: Tokens
    skip: int


def fixed_windows(backbone: Backbone, tokens: Tokens, skip: int = 0) -> list[Window]:
    """Cover `tokens[skip:]` with windows that start at equal distances."""
    size = reading_window(backbone)
    overlap = int(size * _OVERLAP)
    firsts = range(0, max(1, len(tokens) - overlap), size - overlap)
    return [Window(tokens[first : first + size], overlap if first else skip) for first in firsts]


def anchored_windows(backbone: Backbone, sentences: Sequence[str], tokens: Sequence[Tokens]) -> list[Window]:
    """Cover the sentences' `tokens` with windows that an edit elsewhere in the text does not move."""
    size = reading_window(backbone)
    overlap = int(size * _ANCHORED_OVERLAP)
    windows = []
    context: Tokens = []
    for passage in passages(sentences, list(map(len, tokens)), int(size * _REACH), size - overlap):
        text = [*context, *chain.from_iterable(tokens[passage])]
        windows += fixed_windows(backbone, text, len(context))
        context = text[len(text) - min(overlap, len(text)) :]
    return windows


def read_window(backbone: Backbone, window: Window, observer: Observer | None = None) -> Reading:
    return read_branches(backbone, window.tokens, [], observer, window.skip)[0]


@torch.no_grad()
def read_branches(
    backbone: Backbone, context: Tokens, branches: Sequence[Tokens], observer: Observer | None = None, skip: int = 0
) -> list[Reading]:
    """Read `context[skip:]`, and each branch as if it alone came next, all in one pass."""
    lm = backbone.reading_lm
    stem = [backbone.start, *context]
    sizes = [len(stem), *map(len, branches)]
    places = [*range(len(stem)), *(len(stem) + at for branch in branches for at in range(len(branch)))]
    tokens, positions = torch.tensor([[*stem, *chain.from_iterable(branches)], places], device=lm.device)
    piece = torch.repeat_interleave(tokens.new_tensor(sizes))
    visible = ((piece[:, None] == piece) | (piece == 0)).tril() if branches else None

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        return mix(query, key, value, scale, visible)

    rows = slice(1 + skip, None)
    states = []
    for layer, hidden in enumerate(layer_states(lm, tokens, positions, attend)):
        if observer and layer in observer.layers:
            states.append(hidden[rows])

    # A token is predicted at the place before it, and a branch's first at the context's end.
    before = torch.arange(-1, len(tokens) - 1, device=lm.device)
    before[list(accumulate(sizes))[:-1]] = len(context)
    logits_of = output_layer(lm)
    at_once = _LOGITS_AT_ONCE if lm is backbone.lm else _PACKED_LOGITS_AT_ONCE
    log_probs = []
    predictions = []
    for predictors, targets in zip(before[rows].split(at_once), tokens[rows].split(at_once), strict=True):
        distributions = logits_of(final_norm(lm)(hidden[predictors])).log_softmax(-1)  # [rows, V]
        log_probs.append(distributions.gather(1, targets[:, None])[:, 0])
        predictions.append(
            observer.describe(distributions, targets) if observer else distributions.new_zeros(len(targets), 0)
        )
    whole = Reading(
        tokens[rows], torch.cat(log_probs), torch.cat(predictions), torch.cat(states or [hidden[rows, :0]], -1)
    )
    return [whole[start:end] for start, end in pairwise(accumulate([len(context) - skip, *sizes[1:]], initial=0))]
