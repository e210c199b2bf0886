"""Benchmark scorers that wrap a story model. They use the same analysis as `score`, and share its caches."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean

import torch

from tdvae_stories.generation.ranking import Ranker
from tdvae_stories.generation.settings import WritingSettings
from tdvae_stories.lm.precision import inference
from tdvae_stories.scoring import RULES_VERSION, Report
from tdvae_stories.scoring.analysis import Analysis
from tdvae_stories.scoring.cache import CachedModel, VectorCache
from tdvae_stories.scoring.checks import report_on
from tdvae_stories.scoring.evidence import cosine_distances
from tdvae_stories.story_model import StoryModel
from tdvae_stories.text import Story, as_story

_STORIES_KEPT = 80


class PlannerRow:
    """A scorer that uses the planner's own `score` and `rank`, or the paper's cosine score, and never the critic."""

    def __init__(self, cached: CachedModel, score: str = "fit", link: float | None = 0.0) -> None:
        self._cached = cached
        self._model = cached.model
        self._settings = WritingSettings.of("planner", score=score, link=link).ranking
        parts = self._model.fingerprint(("backbone", "encoder", "planner", "scoring"))
        self.fingerprint = f"{parts} {self._settings} {RULES_VERSION}"
        self._read = lru_cache(_STORIES_KEPT)(
            lambda story: Ranker(self._model, self._settings, (), cached.embed).read(list(story))
        )

    def score(self, sentences: list[str] | Story) -> Report:
        analysis = Analysis(self._cached, as_story(sentences))
        if self._settings.score == "fit":
            return report_on(analysis, critic=False)
        with inference(self._model):
            distances = cosine_distances(self._model.planner, analysis.vectors).tolist()
        mean = fmean(distances or [0])
        return Report(analysis.story.sentences, [mean, *distances], -mean)  # nothing predicts the first

    def rank(self, sentences: list[str], candidates: list[str], after: Sequence[str] = ()) -> list[float]:
        with inference(self._model):
            ranker = Ranker(self._model, self._settings, after, self._cached.embed)
            return ranker.scores(self._read(tuple(sentences)), candidates, self._cached.embed(candidates))

    def rank_ahead(self, sentences: list[str], candidates: list[str], jump: int) -> list[float]:
        """Score candidates for the place `jump` ahead. A planner without jumps rolls its own predictions forward."""
        with inference(self._model):
            story = self._read(tuple(sentences))
            vectors = self._cached.embed(candidates)
            expected = self._model.planner.plan(story.belief, story.state, jump)[:, -1]
            if self._settings.score == "cosine":
                return torch.cosine_similarity(expected, vectors).tolist()
            return self._model.planner.match(expected, vectors)[0].tolist()


class ModelRow(PlannerRow):
    """A scorer for a whole `StoryModel`: its `score`, with its critic if it has one, and its planner's ranking."""

    def __init__(self, model: StoryModel) -> None:
        super().__init__(CachedModel(model, vectors=VectorCache(model.embed)), link=None)
        self.fingerprint = f"{model.fingerprint()} {self.fingerprint}"

    def score(self, sentences: list[str] | Story) -> Report:
        return report_on(Analysis(self._cached, as_story(sentences)))


class CriticRow:
    """A scorer that runs `score` as users get it, optionally with the planner's evidence hidden from the critic."""

    def __init__(self, cached: CachedModel, hides_planner: bool = False) -> None:
        if cached.model.critic is None:
            raise ValueError("this model has no critic")
        self._cached = cached
        self._hides_planner = hides_planner
        self.fingerprint = f"{type(self).__name__} {hides_planner} {cached.model.fingerprint()} {RULES_VERSION}"

    def score(self, sentences: list[str] | Story) -> Report:
        return report_on(Analysis(self._cached, as_story(sentences), self._hides_planner))


class LossRow:
    """A control for the critic: each sentence's mean token loss, from the same forward pass that feeds the critic."""

    def __init__(self, cached: CachedModel) -> None:
        self._cached = cached
        self.fingerprint = f"loss {CriticRow(cached).fingerprint}"

    def score(self, sentences: list[str] | Story) -> Report:
        analysis = Analysis(self._cached, as_story(sentences))
        with inference(self._cached.model):
            return Report(analysis.story.sentences, analysis.losses.tolist(), analysis.reading.log_probs.mean().item())
