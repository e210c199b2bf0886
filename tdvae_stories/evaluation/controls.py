"""Scorers that understand nothing. What they reach is what a benchmark gives away."""

import math
import random
import re
from itertools import pairwise
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tdvae_stories.models.backbone import Backbone
from tdvae_stories.models.causal_lm import tokenise
from tdvae_stories.scoring import Report

_ODD_SPACING = re.compile(r" [.,;:!?)]| n't| '[a-z]{1,2}\b|  |[,;][A-Za-z]")


class RandomScorer:
    def score(self, sentences: list[str]) -> Report:
        rng = random.Random(repr(sentences))
        return Report(sentences, [rng.random() for _ in sentences], rng.random())

    def rank(self, sentences: list[str], candidates: list[str]) -> list[float]:
        rng = random.Random(repr([sentences, candidates]))
        return [rng.random() for _ in candidates]


class SurfaceScorer:
    """Sees only whether a sentence's length and spacing are like its neighbours'."""

    def score(self, sentences: list[str]) -> Report:
        return _report_from_links(sentences, [-self._distance(*pair) for pair in pairwise(sentences)])

    def rank(self, sentences: list[str], candidates: list[str]) -> list[float]:
        return [-self._distance(sentences[-1], candidate) for candidate in candidates]

    @staticmethod
    def _distance(first: str, second: str) -> float:
        spacing_differs = bool(_ODD_SPACING.search(first)) != bool(_ODD_SPACING.search(second))
        return abs(math.log(len(first) / len(second))) + 3 * spacing_differs


class WordEmbeddingScorer:
    """The cosine of neighbours' mean GPT-2 word embeddings."""

    def __init__(self, backbone: Backbone) -> None:
        self._tokenizer = backbone.tokenizer
        self._embeddings = backbone.lm.get_input_embeddings().weight.detach()

    def score(self, sentences: list[str]) -> Report:
        vectors = self.embed(sentences)
        return _report_from_links(sentences, (vectors[:-1] * vectors[1:]).sum(-1).tolist())

    def rank(self, sentences: list[str], candidates: list[str]) -> list[float]:
        vectors = self.embed([sentences[-1], *candidates])
        return (vectors[1:] @ vectors[0]).tolist()

    def embed(self, sentences: list[str]) -> Tensor:
        means = [self._embeddings[tokens].mean(0) for tokens in tokenise(self._tokenizer, sentences)]
        return normalize(torch.stack(means), dim=-1)


def _report_from_links(sentences: list[str], links: list[float]) -> Report:
    """A sentence fits as well as its links to its one or two neighbours."""
    misfit = [-fmean(links[max(index - 1, 0) : index + 1] or [0]) for index in range(len(sentences))]
    return Report(sentences, misfit, fmean(links or [0]))
