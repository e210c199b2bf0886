"""The language-model task: next-token prediction on windows of story, some of them with hints."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from tdvae_stories.lm.hints import LEAD_IN_SENTENCES, keyword_hint, later_hint, premise_hint
from tdvae_stories.lm.ragged import Tokens
from tdvae_stories.lm.tokens import start_token, tokenise
from tdvae_stories.storage.hub import Tokenizer
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.corpus import Block, Corpus
from tdvae_stories.training.keyword_hints import draw_keyword_hints
from tdvae_stories.training.tasks.base import Task

_PREMISE_SHARE = 0.25
_GAP_SHARE = 0.4
_KEYWORD_SHARE = 0.7
_LONGEST_GAP = 3  # sentences


class LanguageModelTask(Task):
    """Fine-tunes the backbone."""

    @property
    def window(self) -> int:
        """The most tokens of story in a window."""
        return min(self.config.data.text_tokens, self.model.backbone.room)

    def batch_size(self, corpus: Corpus) -> int:
        return self.config.data.text_batch

    def cut(self, split: str, block: Block, rng: np.random.Generator) -> Block:
        hints = self.config.backbone.hints and split == "train"  # perplexity is of plain text
        window = cut_window(self.model.backbone.tokenizer, self.window, hints, block, rng)
        if hints and self.config.backbone.keyword_hints:
            is_hinted = rng.random() < _KEYWORD_SHARE
            return replace(window, keywords=draw_keyword_hints(window.sentences, rng) if is_hinted else {})
        return (
            replace(window, later=_draw_gaps(len(window.sentences), rng))
            if hints and rng.random() < _GAP_SHARE
            else window
        )

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        backbone = self.model.backbone
        spelt = [spell_window(backbone.tokenizer, block, self.window) for block in batch.blocks]
        # Hints may push a window past what the model can read. Its last token is only predicted.
        texts, scored = ([row[: backbone.room + 2] for row in rows] for rows in zip(*spelt, strict=True))
        return {"language_model": backbone.loss(texts, scored)}


def cut_window(tokenizer: Tokenizer, size: int, hints: bool, block: Block, rng: np.random.Generator) -> Block:
    """Draw a run of the block's sentences that holds at most `size` tokens, or else one sentence."""
    lengths = np.array([len(tokens) for tokens in tokenise(tokenizer, block.sentences)])
    starts_that_fill = int((lengths[::-1].cumsum() > size).sum())
    premise = block.premise if hints and rng.random() < _PREMISE_SHARE else None
    start = 0 if premise else int(rng.integers(min(starts_that_fill + 1, len(lengths))))
    end = start + max(1, int((lengths[start:].cumsum() <= size).sum()))
    return Block(block.sentences[start:end], block.ends_story and end == len(lengths), premise=premise)


def spell_window(tokenizer: Tokenizer, window: Block, size: int) -> tuple[Tokens, list[bool]]:
    """Return a window's tokens, and which of them are scored: not a hint, nor a sentence that a hint gave away."""
    pieces = [([start_token(tokenizer), *(premise_hint(tokenizer, window.premise) if window.premise else [])], False)]
    for index, tokens in enumerate(tokenise(tokenizer, window.sentences)):
        if index in window.later:
            pieces.append((later_hint(tokenizer, window.sentences[window.later[index]]), False))
        if index in window.keywords:
            pieces.append((keyword_hint(tokenizer, *window.keywords[index]), False))
        pieces.append((tokens[:size], index not in window.later.values()))
    if window.ends_story:
        pieces.append(([tokenizer.eos_token_id], True))
    return [token for tokens, _ in pieces for token in tokens], [scored for tokens, scored in pieces for _ in tokens]


def _draw_gaps(count: int, rng: np.random.Generator) -> dict[int, int]:
    gaps = {}
    start = int(rng.integers(3))
    while (later := start + LEAD_IN_SENTENCES + int(rng.integers(1, _LONGEST_GAP + 1))) < count:
        gaps[start] = later
        start = later + 1
    return gaps
