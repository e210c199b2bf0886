"""The rows of the coherence table."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from tdvae_stories.evaluation.coherence import Scorer
from tdvae_stories.evaluation.controls import RandomScorer, SurfaceScorer, WordEmbeddingScorer
from tdvae_stories.evaluation.language_model import PerplexityScorer
from tdvae_stories.generation.reranking import Reranker
from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.scoring import RULES_VERSION, Report, cosine_report, fit_report
from tdvae_stories.story_model import StoryModel

ROWS = {
    "tdvae": "TD-VAE",
    "tdvae-paper": "TD-VAE, paper's score",
    "lstm": "LSTM",
    "transformer": "Transformer",
    "lm": "Language model",
    "words": "Control: word embeddings",
    "surface": "Control: length and spacing",
    "random": "Control: random",
}
_VECTORS_KEPT = 10_000


class PlannerScorer:
    """A model's `score` and `rank`, or the paper's cosine in their place, without encoding a sentence twice."""

    def __init__(self, model: StoryModel, score: str = "fit") -> None:
        self.fingerprint = f"{model.fingerprint(('backbone', 'encoder', 'planner'))} {score} {RULES_VERSION}"
        self._model = model
        self._report = fit_report if score == "fit" else cosine_report
        self._reranker = Reranker(model.planner, SearchSettings(score=score, cohesion=0))
        self._vectors: dict[str, Tensor] = {}

    @torch.no_grad()
    def score(self, sentences: list[str]) -> Report:
        return self._report(self._model.planner, sentences, self._embed(sentences))

    @torch.no_grad()
    def rank(self, sentences: list[str], candidates: list[str]) -> list[float]:
        context, choices = self._embed(sentences + candidates).split([len(sentences), len(candidates)])
        return self._reranker.scores(self._reranker.read(sentences, context), candidates, choices)

    def _embed(self, sentences: list[str]) -> Tensor:
        if len(self._vectors) > _VECTORS_KEPT:
            self._vectors.clear()
        new = [sentence for sentence in dict.fromkeys(sentences) if sentence not in self._vectors]
        self._vectors.update(zip(new, self._model.embed(new), strict=True))
        return torch.stack([self._vectors[sentence] for sentence in sentences])


def standard_scorers(
    rows: Sequence[str] = tuple(ROWS), model: str | Path = "tdvae", device: str = "cpu"
) -> dict[str, Scorer]:
    """The named rows. `model` takes the TD-VAE's place, and its GPT-2 is the language model."""
    if unknown := set(rows) - ROWS.keys():
        raise ValueError(f"unknown scorer {min(unknown)!r}; choose from {', '.join(ROWS)}")

    @cache
    def load(source: str | Path) -> StoryModel:
        return StoryModel.from_pretrained(source).to(device)

    builders: dict[str, Callable[[], Scorer]] = {
        "tdvae": lambda: PlannerScorer(load(model)),
        "tdvae-paper": lambda: PlannerScorer(load(model), "cosine"),
        "lstm": lambda: PlannerScorer(load("lstm")),
        "transformer": lambda: PlannerScorer(load("transformer")),
        "lm": lambda: PerplexityScorer(load(model).config.backbone.name, device),
        "words": lambda: WordEmbeddingScorer(load(model).backbone),
        "surface": SurfaceScorer,
        "random": RandomScorer,
    }
    own_name = "TD-VAE" if model == "tdvae" else str(model)
    return {ROWS[row].replace("TD-VAE", own_name): builders[row]() for row in rows}
