"""The one scorer, which the product and the benchmarks share."""

from collections.abc import Callable, Sequence

from torch import Tensor

from tdvae_stories.models.precision import inference
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring.evidence import cosine_distances, weigh_evidence
from tdvae_stories.scoring.ranking import Ranker, RankingSettings
from tdvae_stories.scoring.report import Report
from tdvae_stories.text import Story


class StoryScorer:
    """Scores stories, and ranks candidates, of normalised sentences.

    Args:
        model: Its `config.scoring` holds the score's weights.
        settings: `score="cosine"` is the paper's score, in both methods.
        embed: In place of `model.embed`, such as one with a cache.
    """

    def __init__(
        self, model: Stack, settings: RankingSettings, embed: Callable[[Sequence[str]], Tensor] | None = None
    ) -> None:
        self._model, self._settings, self._embed = model, settings, embed or model.embed

    def score(self, story: Story) -> Report:
        planner, config = self._model.planner, self._model.config.scoring
        with inference(self._model):
            vectors = self._embed(story.sentences)
            if self._settings.score == "cosine":
                distances = cosine_distances(planner, vectors).tolist()
                mean = sum(distances) / max(1, len(distances))
                return Report(story.sentences, [mean, *distances], -mean)  # nothing predicts the first
            evidence = weigh_evidence(planner, vectors)
        misfit, coherence = evidence.misfit(config).tolist(), evidence.coherence()
        return Report(story.sentences, misfit, coherence, story.paragraph_starts, story.text, story.spans, config.percentiles)

    def rank(self, before: list[str], candidates: list[str], after: Sequence[str] = ()) -> list[float]:
        with inference(self._model):
            ranker = Ranker(self._model, self._settings, after, self._embed)
            return ranker.scores(ranker.read(before), candidates, self._embed(candidates))
