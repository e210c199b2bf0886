"""Scorers that ask a language model."""

from functools import cached_property
from itertools import chain
from statistics import fmean

import torch

from tdvae_stories.models.inference_copy import inference_copy
from tdvae_stories.models.causal_lm import (
    CausalModel,
    Tokenizer,
    continuation_log_probs,
    load_model,
    load_tokenizer,
    start_token,
    token_log_probs,
    tokenise,
)
from tdvae_stories.scoring import Report

_RANKING_CONTEXT = 4  # sentences: all of a Story Cloze item
_WINDOWS_KEPT = 10_000


class LanguageModel:
    """A causal model by name, loaded when first needed: a resumed run may never need it."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        self.name, self._device = name, device
        self.fingerprint = f"{type(self).__name__} {name}"

    @cached_property
    def model(self) -> CausalModel:
        return inference_copy(load_model(self.name).to(self._device))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.name)

    @torch.no_grad()
    def log_probs(self, context: list[str], texts: list[str]) -> list[torch.Tensor]:
        """Of each text's tokens, after the context."""
        prefix = [start_token(self.tokenizer), *chain.from_iterable(tokenise(self.tokenizer, context))]
        return continuation_log_probs(self.model, prefix, tokenise(self.tokenizer, texts))

    @torch.no_grad()
    def log_probs_alone(self, texts: list[str]) -> list[torch.Tensor]:
        """As the start of a document, where a leading space would itself be a surprise."""
        targets = self.tokenizer(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]
        return token_log_probs(self.model, [[start_token(self.tokenizer)]] * len(texts), targets)


class PerplexityScorer(LanguageModel):
    """The paper's baseline: the perplexity of each sentence together with the one before it."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        super().__init__(name, device)
        self._windows: dict[str, float] = {}  # a corrupted story shares most of them with its original

    @torch.no_grad()
    def score(self, sentences: list[str]) -> Report:
        if len(self._windows) > _WINDOWS_KEPT:
            self._windows.clear()
        windows = [" ".join(sentences[max(index - 1, 0) : index + 1]) for index in range(len(sentences))]
        new = [window for window in dict.fromkeys(windows) if window not in self._windows]
        starts = [[start_token(self.tokenizer)]] * len(new)
        for window, log_probs in zip(
            new, token_log_probs(self.model, starts, tokenise(self.tokenizer, new)), strict=True
        ):
            self._windows[window] = -log_probs.mean().item()
        misfit = [self._windows[window] for window in windows]
        return Report(sentences, misfit, -fmean(misfit))

    def rank(self, sentences: list[str], candidates: list[str]) -> list[float]:
        return [log_probs.mean().item() for log_probs in self.log_probs(sentences[-_RANKING_CONTEXT:], candidates)]
