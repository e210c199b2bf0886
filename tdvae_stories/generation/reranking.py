"""Score candidates for a story's next sentence."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.models.planner import Planner
from tdvae_stories.text.words import ngrams, words

_RECENT = 75  # sentences that a candidate should not repeat
_PARAPHRASE_COSINE = 0.8
_PARAPHRASE_PENALTY = 40.0
_COPY_PENALTY = 20.0


@dataclass(frozen=True)
class Reading:
    """A story as the planner has read it."""

    sentences: list[str]
    recent: Tensor
    """The latest sentences' vectors [S, E]."""
    state: Any
    predictions: Tensor
    """[S, J, E], made after each of the last J sentences."""

    @property
    def expected(self) -> Tensor:
        """[J, E]: the next sentence as it was predicted 1, 2... sentences before it."""
        return self.predictions.flip(0).diagonal().T


class Reranker:
    def __init__(self, planner: Planner, settings: SearchSettings) -> None:
        self._planner, self._settings = planner, settings

    def read(self, sentences: list[str], vectors: Tensor) -> Reading:
        beliefs, state = self._planner.observe(vectors[None])
        return Reading(
            sentences, vectors[-_RECENT:], state, self._planner.predict(beliefs[0, -self._planner.max_jump :])
        )

    def extend(self, story: Reading, sentence: str, vector: Tensor) -> Reading:
        beliefs, state = self._planner.observe(vector[None, None], story.state)
        predictions = torch.cat([story.predictions, self._planner.predict(beliefs[0])])[-self._planner.max_jump :]
        return Reading(
            [*story.sentences, sentence], torch.cat([story.recent, vector[None]])[-_RECENT:], state, predictions
        )

    def scores(self, story: Reading, texts: list[str], vectors: Tensor) -> list[float]:
        expected = story.expected if self._settings.look_ahead else story.expected[:1]
        weights = 1 / torch.arange(1, len(expected) + 1, device=vectors.device)
        weights /= weights.sum()
        if self._settings.score == "cosine":
            return (weights @ normalize(expected, dim=-1) @ normalize(vectors, dim=-1).T).tolist()
        return (weights @ self._planner.match(expected, vectors) - repetition(story, texts, vectors)).tolist()


def repetition(story: Reading, texts: list[str], vectors: Tensor) -> Tensor:
    """A penalty [N] for saying again what was just said, which is otherwise what a planner expects most."""
    closeness = (normalize(vectors, dim=-1) @ normalize(story.recent, dim=-1).T).amax(-1)
    said = {gram for sentence in story.sentences[-_RECENT:] for gram in ngrams(words(sentence), 4)}
    copied = [
        sum(gram in said for gram in grams) / max(1, len(grams)) for grams in (ngrams(words(t), 4) for t in texts)
    ]
    return _PARAPHRASE_PENALTY * (closeness - _PARAPHRASE_COSINE).relu() + _COPY_PENALTY * vectors.new_tensor(copied)
