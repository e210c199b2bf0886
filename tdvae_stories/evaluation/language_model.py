"""The judge and the perplexity baseline, which both score text with a causal language model."""

from functools import cached_property
from statistics import fmean

import torch
from more_itertools import chunked
from torch import Tensor

from tdvae_stories.lm.inference_copy import inference_copy
from tdvae_stories.lm.likelihood import token_log_probs
from tdvae_stories.lm.precision import inference
from tdvae_stories.lm.reading import read_branches, reading_window
from tdvae_stories.lm.tokens import encode_texts, running_tokens, start_token, tokenise
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring import Report
from tdvae_stories.scoring.cache import VectorCache
from tdvae_stories.storage.hub import HUB, BaseModel, Tokenizer

_RANKING_CONTEXT = 4  # sentences: all of a Story Cloze item
_WINDOWS_AT_ONCE = 12


class LanguageModel:
    """A causal language model that judges text. It loads lazily, because a resumed run may never need it."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        self.name = name
        self._device = device
        self.fingerprint = f"{name} {HUB.revision_of(name)}"

    @cached_property
    def model(self) -> BaseModel:
        return inference_copy(HUB.load_model(self.name).to(self._device))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return HUB.load_tokenizer(self.name)

    @torch.no_grad()
    def log_probs(self, context: list[str], texts: list[str]) -> list[Tensor]:
        """Return the log-probabilities of each text's tokens, given the context."""
        prefix = [start_token(self.tokenizer), *running_tokens(self.tokenizer, context)]
        return token_log_probs(self.model, [prefix] * len(texts), tokenise(self.tokenizer, texts))

    @torch.no_grad()
    def log_probs_alone(self, texts: list[str]) -> list[Tensor]:
        """Return the log-probabilities of each text's tokens at the start of a document.

        No leading space is added, because it would itself be improbable there.
        """
        return token_log_probs(
            self.model, [[start_token(self.tokenizer)]] * len(texts), encode_texts(self.tokenizer, texts)
        )


class PerplexityScorer:
    """The paper's baseline: the perplexity of each sentence with the one before it, under the stack's backbone."""

    def __init__(self, model: Stack) -> None:
        self._backbone = model.backbone
        self.fingerprint = f"perplexity {model.fingerprint(['backbone'])}"
        self._log_probs = VectorCache(self._read)  # a corrupted story shares most of its windows with its original

    def _read(self, windows: list[str]) -> Tensor:
        return torch.tensor([value for some in chunked(windows, _WINDOWS_AT_ONCE) for value in self.rank([], some)])

    def score(self, sentences: list[str]) -> Report:
        windows = [" ".join(sentences[max(index - 1, 0) : index + 1]) for index in range(len(sentences))]
        misfit = (-self._log_probs(windows)).tolist()
        return Report(sentences, misfit, -fmean(misfit))

    def rank(self, sentences: list[str], candidates: list[str]) -> list[float]:
        backbone = self._backbone
        room = reading_window(backbone) // 2
        context = running_tokens(backbone.tokenizer, sentences[-_RANKING_CONTEXT:])[-room:]
        branches = [tokens[:room] for tokens in tokenise(backbone.tokenizer, candidates)]
        with inference(backbone):
            return [
                branch.log_probs.mean().item()
                for branch in read_branches(backbone, context, branches, skip=len(context))[1:]
            ]
