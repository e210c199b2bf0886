"""Scorers that ask a language model."""

from functools import cached_property
from itertools import chain
from statistics import fmean

import torch
from torch import Tensor

from tdvae_stories.models.causal_lm import encode_texts, start_token, token_log_probs, tokenise
from tdvae_stories.models.inference_copy import inference_copy
from tdvae_stories.models.precision import inference
from tdvae_stories.models.reading import read_branches, window_size
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring import Report
from tdvae_stories.storage.base_models import BaseModel, Tokenizer, load_model, load_tokenizer, revision_of

_RANKING_CONTEXT = 4  # sentences: all of a Story Cloze item
_WINDOWS_AT_ONCE = 12
_WINDOWS_KEPT = 10_000


class LanguageModel:
    """Any causal model by name, as a judge. It loads when first needed: a resumed run may never need it."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        self.name, self._device = name, device
        self.fingerprint = f"{name} {revision_of(name)}"

    @cached_property
    def model(self) -> BaseModel:
        return inference_copy(load_model(self.name).to(self._device))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.name)

    @torch.no_grad()
    def log_probs(self, context: list[str], texts: list[str]) -> list[Tensor]:
        """Of each text's tokens, after the context."""
        prefix = [start_token(self.tokenizer), *chain.from_iterable(tokenise(self.tokenizer, context))]
        return token_log_probs(self.model, [prefix] * len(texts), tokenise(self.tokenizer, texts))

    @torch.no_grad()
    def log_probs_alone(self, texts: list[str]) -> list[Tensor]:
        """As the start of a document, where a leading space would itself be a surprise."""
        return token_log_probs(
            self.model, [[start_token(self.tokenizer)]] * len(texts), encode_texts(self.tokenizer, texts)
        )


class PerplexityScorer:
    """The paper's baseline, with a model's own GPT-2: the perplexity of each sentence and the one before it."""

    def __init__(self, model: Stack) -> None:
        self._backbone, self.fingerprint = model.backbone, f"perplexity {model.fingerprint(['backbone'])}"
        self._windows: dict[str, float] = {}  # a corrupted story shares most of them with its original

    def score(self, sentences: list[str]) -> Report:
        if len(self._windows) > _WINDOWS_KEPT:
            self._windows.clear()
        windows = [" ".join(sentences[max(index - 1, 0) : index + 1]) for index in range(len(sentences))]
        new = [window for window in dict.fromkeys(windows) if window not in self._windows]
        for start in range(0, len(new), _WINDOWS_AT_ONCE):
            some = new[start : start + _WINDOWS_AT_ONCE]
            self._windows.update(zip(some, self.rank([], some), strict=True))
        misfit = [-self._windows[window] for window in windows]
        return Report(sentences, misfit, -fmean(misfit))

    def rank(self, sentences: list[str], candidates: list[str]) -> list[float]:
        backbone, room = self._backbone, window_size(self._backbone) // 2
        context = list(chain.from_iterable(tokenise(backbone.tokenizer, sentences[-_RANKING_CONTEXT:])))[-room:]
        branches = [tokens[:room] for tokens in tokenise(backbone.tokenizer, candidates)]
        with inference(backbone):
            return [
                branch.log_probs.mean().item()
                for branch in read_branches(backbone, context, branches, skip=len(context))[1:]
            ]
