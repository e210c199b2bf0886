"""How well each sentence of a story fits its place."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tdvae_stories.models.planner import Planner

RULES_VERSION = 1
"""Raise it when a score's definition changes, so that benchmarks do not reuse stored answers."""


@dataclass(frozen=True)
class Report:
    sentences: list[str]
    misfit: list[float]
    """One a sentence; higher fits worse."""
    coherence: float
    """Higher is more coherent. It is a mean over the sentences, so length alone does not move it."""


def fit_report(planner: Planner, sentences: list[str], vectors: Tensor) -> Report:
    return cosine_report(planner, sentences, vectors)


def cosine_report(planner: Planner, sentences: list[str], vectors: Tensor) -> Report:
    """The paper's score: each sentence's cosine distance from what was predicted just before it."""
    expected = planner.predict(planner.observe(vectors[None])[0][0])[:-1, 0]
    distances = 1 - torch.cosine_similarity(expected, vectors[1:], dim=-1)
    mean = distances.mean().item() if len(distances) else 0.0
    return Report(sentences, [mean, *distances.tolist()], -mean)  # nothing predicts the first
