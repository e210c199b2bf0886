"""Score candidates for a story's next sentence."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.models.planner import Planner
from tdvae_stories.text.words import content_words, ngrams, words

_RECENT = 75  # sentences that a candidate should not repeat
_PARAPHRASE_COSINE = 0.8
_PARAPHRASE_PENALTY = 40.0
_COPY_PENALTY = 20.0
_COPIED_COHESION = -0.5  # a lifted phrase must not pass for cohesion
# Chosen on Reddit stories whose prompts were held out of training.
_JUST_WRITTEN = 4  # sentences, whose words earn nothing again
_NEW_WORD, _STORY_WORD = 0.2, 1.2
_LEAST_WORDS = 10  # a shorter sentence counts as this long, or "Mia nodded." would always win
_AMPLE_WORDS, _WORDINESS_PENALTY = 12, 0.01  # the planner's logit favours long sentences


@dataclass(frozen=True)
class Reading:
    """A story as the planner has read it."""

    sentences: list[str]
    given: int
    """How many of them were there before the search."""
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
        predictions = self._planner.predict(beliefs[0, -self._planner.max_jump :])
        return Reading(sentences, len(sentences), vectors[-_RECENT:], state, predictions)

    def extend(self, story: Reading, sentence: str, vector: Tensor) -> Reading:
        beliefs, state = self._planner.observe(vector[None, None], story.state)
        predictions = torch.cat([story.predictions, self._planner.predict(beliefs[0])])[-self._planner.max_jump :]
        recent = torch.cat([story.recent, vector[None]])[-_RECENT:]
        return Reading([*story.sentences, sentence], story.given, recent, state, predictions)

    def scores(self, story: Reading, texts: list[str], vectors: Tensor) -> list[float]:
        expected = story.expected if self._settings.look_ahead else story.expected[:1]
        weights = 1 / torch.arange(1, len(expected) + 1, device=vectors.device)
        weights /= weights.sum()
        if self._settings.score == "cosine":
            return (weights @ normalize(expected, dim=-1) @ normalize(vectors, dim=-1).T).tolist()
        copied = _copied_shares(story, texts)
        closeness = (normalize(vectors, dim=-1) @ normalize(story.recent, dim=-1).T).amax(-1)
        # What a planner expects most is what was just said, so saying it again has to cost something.
        scores = weights @ self._planner.match(expected, vectors)
        scores -= _PARAPHRASE_PENALTY * (closeness - _PARAPHRASE_COSINE).relu() + _COPY_PENALTY * scores.new_tensor(
            copied
        )
        if self._settings.cohesion:
            scores += self._settings.cohesion * scores.new_tensor(_cohesion(story, texts, copied))
        return scores.tolist()


def _copied_shares(story: Reading, texts: list[str]) -> list[float]:
    """The share of each text's 4-grams that the story already has."""
    said = {gram for sentence in story.sentences[-_RECENT:] for gram in ngrams(words(sentence), 4)}
    return [fmean([gram in said for gram in ngrams(words(text), 4)] or [0]) for text in texts]


def _cohesion(story: Reading, texts: list[str], copied: list[float]) -> list[float]:
    """How densely each text takes up the story's content words, which a short vector cannot all hold."""
    said = content_words(" ".join(story.sentences[-_RECENT:]))
    just_said = content_words(" ".join(story.sentences[story.given :][-_JUST_WRITTEN:]))

    def cohesion(text: str) -> float:
        worth = sum(_STORY_WORD if word in said else _NEW_WORD for word in sorted(content_words(text) - just_said))
        length = len(words(text))
        return worth / max(length, _LEAST_WORDS) - _WORDINESS_PENALTY * max(0, length - _AMPLE_WORDS)

    return [_COPIED_COHESION if share else cohesion(text) for text, share in zip(texts, copied, strict=True)]
