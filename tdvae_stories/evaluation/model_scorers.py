"""A story model's rows in a benchmark. They use the product's scorer, and share what is slow to compute."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import fmean

import torch
from torch import Tensor

from tdvae_stories.models.critic.head import Critic
from tdvae_stories.models.precision import inference
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.models.reading import Reading
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring import RULES_VERSION, Report
from tdvae_stories.scoring.criticism import sentence_tokens
from tdvae_stories.scoring.evidence import Evidence
from tdvae_stories.scoring.ranking import Ranker, RankingSettings, StorySoFar
from tdvae_stories.scoring.scorer import StoryScorer
from tdvae_stories.text import Story, as_story

_VECTORS_KEPT = 10_000
_STORIES_KEPT = 80


class VectorCache:
    """`encode`, with each distinct sentence encoded once."""

    def __init__(self, encode: Callable[[list[str]], Tensor]) -> None:
        self._encode = encode
        self._vectors: dict[str, Tensor] = {}

    def __call__(self, sentences: Sequence[str]) -> Tensor:
        if not sentences:
            return self._encode([])
        if len(self._vectors) > _VECTORS_KEPT:
            self._vectors.clear()
        if new := [sentence for sentence in dict.fromkeys(sentences) if sentence not in self._vectors]:
            self._vectors.update(zip(new, self._encode(new), strict=True))
        return torch.stack([self._vectors[sentence] for sentence in sentences])


class CachingScorer(StoryScorer):
    """Models with the same encoder can share `vectors`. Rows that use the critic share its latest readings."""

    def __init__(self, model: Stack, vectors: VectorCache | None = None) -> None:
        super().__init__(model)
        self.vectors = vectors or VectorCache(model.embed)
        self.readings: dict[str, Reading] = {}

    def embed(self, sentences: Sequence[str]) -> Tensor:
        return self.vectors(sentences)

    def read(self, critic: Critic, sentences: list[Tokens]) -> Reading:
        if (key := repr(sentences)) not in self.readings:
            if len(self.readings) > _STORIES_KEPT:
                self.readings.clear()
            self.readings[key] = super().read(critic, sentences)
        return self.readings[key]


class BlindScorer(CachingScorer):
    """The critic without the planner's inputs, as it saw some of its training stories."""

    def __init__(self, sighted: CachingScorer) -> None:
        super().__init__(sighted.model, sighted.vectors)
        self.readings = sighted.readings

    def planner_inputs(self, evidence: Evidence, vectors: Tensor) -> tuple[Tensor, Tensor]:
        earlier, later = super().planner_inputs(evidence, vectors)
        return torch.zeros_like(earlier), torch.zeros_like(later)

    def planner_misfit(self, evidence: Evidence) -> Tensor:
        return torch.zeros_like(evidence.regret)


class PlannerRow:
    """The planner's own `score` and `rank`, or the paper's cosine in their place. It never uses the critic."""

    def __init__(self, scorer: CachingScorer, score: str = "fit", link: float = 0.0) -> None:
        self._scorer, self._model, self._settings = scorer, scorer.model, RankingSettings(score=score, link=link)
        parts = self._model.fingerprint(("backbone", "encoder", "planner", "scoring"))
        self.fingerprint = f"{parts} {self._settings} {RULES_VERSION}"
        self._read = lru_cache(_STORIES_KEPT)(self._read_once)

    def score(self, sentences: list[str] | Story) -> Report:
        if self._settings.score == "cosine":
            return self._scorer.score_by_cosine(as_story(sentences).sentences)
        return self._scorer.score(as_story(sentences), critic=False)

    def rank(self, sentences: list[str], candidates: list[str], after: Sequence[str] = ()) -> list[float]:
        with inference(self._model):
            ranker = Ranker(self._model, self._settings, after, self._scorer.embed)
            return ranker.scores(self._read(tuple(sentences)), candidates, self._scorer.embed(candidates))

    def rank_ahead(self, sentences: list[str], candidates: list[str], jump: int) -> list[float]:
        """A planner without jumps rolls its own predictions forward."""
        with inference(self._model):
            planner, story, vectors = self._model.planner, self._read(tuple(sentences)), self._scorer.embed(candidates)
            expected = planner.plan(story.belief, story.state, jump)[:, -1]
            if self._settings.score == "cosine":
                return torch.cosine_similarity(expected, vectors).tolist()
            return planner.match(expected, vectors)[0].tolist()

    def _read_once(self, sentences: tuple[str, ...]) -> StorySoFar:
        return Ranker(self._model, self._settings, (), self._scorer.embed).read(list(sentences))


class CriticRow:
    """`score`, as users get it."""

    def __init__(self, scorer: CachingScorer) -> None:
        if scorer.model.critic is None:
            raise ValueError("this model has no critic")
        parts = scorer.model.fingerprint(("backbone", "encoder", "planner", "critic", "scoring"))
        self._scorer, self.fingerprint = scorer, f"{type(scorer).__name__} {parts} {RULES_VERSION}"

    def score(self, sentences: list[str] | Story) -> Report:
        return self._scorer.score(as_story(sentences))


class LossRow:
    """A control for the critic: GPT-2's mean loss on each sentence, in the very reading that the critic is given."""

    def __init__(self, scorer: CachingScorer) -> None:
        if (critic := scorer.model.critic) is None:
            raise ValueError("this model has no critic")
        self._scorer, self._critic, self.fingerprint = (
            scorer,
            critic,
            f"loss {scorer.model.fingerprint(['backbone'])} {RULES_VERSION}",
        )

    def score(self, sentences: list[str] | Story) -> Report:
        sentences = as_story(sentences).sentences
        tokens = sentence_tokens(self._scorer.model.backbone, sentences)
        with inference(self._scorer.model):
            losses = -self._scorer.read(self._critic, tokens).log_probs
        return Report(
            sentences, [rows.mean().item() for rows in losses.split(list(map(len, tokens)))], -fmean(losses.tolist())
        )
