"""Control scorers, which show how well a benchmark can be solved without understanding the story."""

import math
import random
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tdvae_stories.lm.backbone import Backbone, BackboneConfig
from tdvae_stories.lm.tokens import tokenise
from tdvae_stories.models.encoders.base import EncoderConfig
from tdvae_stories.models.encoders.sources import PretrainedStates
from tdvae_stories.scoring import Report
from tdvae_stories.scoring.cache import VectorCache

_ODD_SPACING = re.compile(r" [.,;:!?)]| n't| '[a-z]{1,2}\b|  |[,;][A-Za-z]")


class RandomScorer:
    def score(self, sentences: list[str]) -> Report:
        rng = random.Random(repr(sentences))
        return Report(sentences, [rng.random() for _ in sentences], rng.random())

    def rank(self, sentences: list[str], candidates: list[str]) -> list[float]:
        rng = random.Random(repr([sentences, candidates]))
        return [rng.random() for _ in candidates]


class SurfaceScorer:
    """A control that only compares each sentence's length and spacing with its neighbours'."""

    def score(self, sentences: list[str]) -> Report:
        return _report_from_links(sentences, [-self._distance(*pair) for pair in pairwise(sentences)])

    def rank(self, sentences: list[str], candidates: list[str]) -> list[float]:
        return [-self._distance(sentences[-1], candidate) for candidate in candidates]

    @staticmethod
    def _distance(first: str, second: str) -> float:
        spacing_differs = bool(_ODD_SPACING.search(first)) != bool(_ODD_SPACING.search(second))
        return abs(math.log(len(first) / len(second))) + (3 if spacing_differs else 0)


class LengthScorer:
    """A control for which a longer sentence fits worse, and a longer story is more coherent."""

    def score(self, sentences: list[str]) -> Report:
        return Report(sentences, [float(len(sentence)) for sentence in sentences], sum(map(len, sentences)))


class PositionScorer:
    """A control for which a later sentence fits worse, and a story with fewer sentences is more coherent."""

    def score(self, sentences: list[str]) -> Report:
        return Report(sentences, list(map(float, range(len(sentences)))), -len(sentences))


class CosineScorer:
    """A control that takes the cosine similarity of adjacent sentences, from an encoder not trained on stories."""

    def __init__(self, encode: Callable[[list[str]], Tensor]) -> None:
        self._embed = VectorCache(lambda sentences: normalize(encode(sentences), dim=-1))

    def score(self, sentences: list[str]) -> Report:
        vectors = self._embed(sentences)
        return _report_from_links(sentences, (vectors[:-1] * vectors[1:]).sum(-1).tolist())

    def rank(self, sentences: list[str], candidates: list[str], after: Sequence[str] = ()) -> list[float]:
        return (self._embed(candidates) @ self._embed([sentences[-1], *after[:1]]).sum(0)).tolist()

    def rank_ahead(self, sentences: list[str], candidates: list[str], jump: int) -> list[float]:
        return self.rank(sentences, candidates)


def mean_embeddings(backbone: Backbone) -> Callable[[list[str]], Tensor]:
    """Return a sentence encoder that averages the language model's input embeddings."""
    embeddings = backbone.lm.get_input_embeddings().weight.detach()
    return lambda sentences: torch.stack([embeddings[row].mean(0) for row in tokenise(backbone.tokenizer, sentences)])


def minilm_vectors(device: str) -> Callable[[list[str]], Tensor]:
    """Return a sentence encoder that mean-pools the last hidden states of all-MiniLM-L6-v2, as its authors do."""
    settings = EncoderConfig(source="sentence-transformers/all-MiniLM-L6-v2")
    source = PretrainedStates(settings, Backbone(BackboneConfig())).to(device)
    return lambda sentences: torch.stack([states.mean(0) for states in source(sentences)])


def _report_from_links(sentences: list[str], links: list[float]) -> Report:
    """Build a report from the scores of adjacent pairs. A sentence's fit is the mean over its one or two pairs."""
    misfit = [-fmean(links[max(index - 1, 0) : index + 1] or [0]) for index in range(len(sentences))]
    return Report(sentences, misfit, fmean(links or [0]))
