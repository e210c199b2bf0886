"""Score candidates for a place in a story: by how they follow what is before, and how what is after follows them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tdvae_stories.generation.settings import Ranking
from tdvae_stories.generation.terms import RECENT, Candidates, Goal, StorySoFar, weighted_terms
from tdvae_stories.lm.precision import checked_finite
from tdvae_stories.models.stack import Stack

_SENTENCES_AFTER = 3


class Ranker:
    """Ranks the candidates for one gap.

    Args:
        model: Its planner and its language model do the scoring.
        settings: Which terms count, and how much.
        after: The text that follows the gap.
        embed: Stands in for `model.embed`, such as a cache of it.
    """

    def __init__(
        self,
        model: Stack,
        settings: Ranking,
        after: Sequence[str] = (),
        embed: Callable[[Sequence[str]], Tensor] | None = None,
    ) -> None:
        self.model = model
        self._settings = settings
        self.embed = embed or model.embed
        self._after = list(after[:_SENTENCES_AFTER])
        self._after_vectors = self.embed(self._after).float()

    def read(self, sentences: list[str]) -> StorySoFar:
        """Have the planner read a story. With no sentence it expects the average one, which favours no candidate."""
        planner = self.model.planner
        vectors = self.embed(sentences)
        blank = StorySoFar([], vectors[:0], None, None, vectors.new_zeros(1, planner.max_jump, planner.vector_width))
        return self.extend(blank, sentences, vectors) if sentences else blank

    def extend(self, story: StorySoFar, sentences: list[str], vectors: Tensor) -> StorySoFar:
        planner = self.model.planner
        beliefs, state = planner.observe(vectors[None], story.state)
        predictions = planner.predict(beliefs[0, -planner.max_jump :])
        if story.sentences:
            predictions = torch.cat([story.predictions, predictions])[-planner.max_jump :]
        recent = torch.cat([story.recent, vectors])[-RECENT:]
        return StorySoFar(story.sentences + sentences, recent, beliefs[:, -1], state, predictions)

    def scores(
        self, story: StorySoFar, texts: list[str], vectors: Tensor, to_go: int = 0, **wishes: Any
    ) -> list[float]:
        """Score `texts`, given their `vectors` [N, E]. `to_go` and the `wishes` are fields of `Candidates`."""
        if not texts:
            return []
        wishes["ahead"] = wishes.get("ahead") or self.goal_after(to_go)
        candidates = Candidates(
            self.model, self._settings, story, texts, vectors.float(), self._after, self._after_vectors, to_go, **wishes
        )
        terms = [weight * term(candidates) for weight, term in weighted_terms(candidates) if weight]
        return checked_finite(torch.stack(terms).sum(0)).tolist()

    def goal_after(self, to_go: int) -> Goal | None:
        return Goal(self._after[0], self._after_vectors[0], to_go + 1) if self._after else None
