"""Runs of sentences for the language model and the memory to train on, and the hints that go with some of them."""

from dataclasses import replace

import numpy as np

from tdvae_stories.models.causal_lm import tokenise
from tdvae_stories.models.hints import LEAD_IN_SENTENCES, later_hint, premise_hint
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.storage.base_models import Tokenizer
from tdvae_stories.training.corpus import Block

_PREMISE_SHARE = 0.25
_GAP_SHARE = 0.4
_LONGEST_GAP = 3  # sentences


def cut_window(tokenizer: Tokenizer, size: int, hints: bool, block: Block, rng: np.random.Generator) -> Block:
    """A random run of the block's sentences that holds at most `size` tokens, or else one sentence."""
    lengths = np.array([len(tokens) for tokens in tokenise(tokenizer, block.sentences)])
    starts_that_fill = int((lengths[::-1].cumsum() > size).sum())
    premise = block.premise if hints and rng.random() < _PREMISE_SHARE else None
    start = 0 if premise else int(rng.integers(min(starts_that_fill + 1, len(lengths))))
    end = start + max(1, int((lengths[start:].cumsum() <= size).sum()))
    window = Block(block.sentences[start:end], block.ends_story and end == len(lengths), premise=premise)
    return replace(window, later=_draw_gaps(end - start, rng)) if hints and rng.random() < _GAP_SHARE else window


def spell_window(tokenizer: Tokenizer, window: Block, size: int) -> tuple[Tokens, list[bool]]:
    """Its tokens, and which of them are scored: not a hint, nor a sentence that a hint gave away."""
    end = [tokenizer.eos_token_id]
    pieces = [(end + (premise_hint(tokenizer, window.premise) if window.premise else []), False)]
    for index, tokens in enumerate(tokenise(tokenizer, window.sentences)):
        if index in window.later:
            pieces.append((later_hint(tokenizer, window.sentences[window.later[index]]), False))
        pieces.append((tokens[:size], index not in window.later.values()))
    pieces.append((end * window.ends_story, True))
    return [token for tokens, _ in pieces for token in tokens], [scored for tokens, scored in pieces for _ in tokens]


def _draw_gaps(count: int, rng: np.random.Generator) -> dict[int, int]:
    gaps, start = {}, int(rng.integers(3))
    while (later := start + LEAD_IN_SENTENCES + int(rng.integers(1, _LONGEST_GAP + 1))) < count:
        gaps[start], start = later, later + 1
    return gaps
