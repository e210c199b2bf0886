"""Benchmarks: corrupted stories, metrics, baselines and runners."""

from tdvae_stories.evaluation.coherence import Scorer, run_coherence
from tdvae_stories.evaluation.corruptions import draw_stories
from tdvae_stories.evaluation.generation import run_generation
from tdvae_stories.evaluation.metrics import ChoiceAccuracy, PairwiseAccuracy, TopKAccuracy
from tdvae_stories.evaluation.scorers import standard_scorers
from tdvae_stories.evaluation.senteval import run_senteval

__all__ = [
    "ChoiceAccuracy",
    "PairwiseAccuracy",
    "Scorer",
    "TopKAccuracy",
    "draw_stories",
    "run_coherence",
    "run_generation",
    "run_senteval",
    "standard_scorers",
]
