"""Score candidates for a place in a story: by how they follow what is before, and how what is after follows them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tdvae_stories.models.critic.head import fault_odds
from tdvae_stories.models.precision import checked_finite
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring.in_context import InContext
from tdvae_stories.scoring.repetition import cohesions, copied_shares, stale_shares

_RECENT = 75  # sentences that a candidate should not repeat
_SENTENCES_AFTER = 3
_PARAPHRASE_COSINE = 0.8
_PARAPHRASE_PENALTY = 40.0
_COPY_PENALTY = 20.0
_JUST_WRITTEN = 4  # sentences


@dataclass(frozen=True)
class RankingSettings:
    score: str = "fit"
    """fit is the planner's own logit, less penalties for repeating. cosine is the paper's score, and takes no other."""
    cohesion: float = 0.0
    """The weight of taking up the story's own names and things, in new words."""
    look_ahead: bool = False
    """Also compare a sentence with the jumpy predictions made at the points before it."""
    critic: float = 0.0
    """The weight of the critic's log-odds against a fault, where the model has a critic."""
    likelihood: float = 0.0
    """The weight of GPT-2's log-probability of the sentence itself."""
    variety: float = 0.0
    """The weight of not using the words of the last few sentences again."""
    link: float = 0.5
    """The weight of GPT-2's log-probability of the text after a gap."""


@dataclass(frozen=True)
class StorySoFar:
    """The sentences before a place, as the planner has read them."""

    sentences: list[str]
    given: int
    """How many of them were there before the search."""
    recent: Tensor
    """The latest sentences' vectors [S, E]."""
    belief: Any
    """[1, H], after the last sentence."""
    state: Any
    predictions: Tensor
    """[S, J, E], made after each of the last J sentences."""

    @property
    def expected(self) -> Tensor:
        """[J, E]: the next sentence as it was predicted 1, 2... sentences before it."""
        return self.predictions.flip(0).diagonal().T


class Ranker:
    """For one gap. `after` is the text that follows it, and `embed` stands in for `model.embed`."""

    def __init__(
        self,
        model: Stack,
        settings: RankingSettings,
        after: Sequence[str] = (),
        embed: Callable[[Sequence[str]], Tensor] | None = None,
    ) -> None:
        self._model, self._planner, self._settings, self._embed = model, model.planner, settings, embed or model.embed
        self._after = list(after[:_SENTENCES_AFTER])
        self._after_vectors = self._embed(self._after)

    def read(self, sentences: list[str]) -> StorySoFar:
        vectors, planner = self._embed(sentences), self._planner
        if not sentences:  # it expects the average sentence, which favours no candidate
            return StorySoFar([], 0, vectors, None, None, vectors.new_zeros(1, planner.max_jump, planner.vector_width))
        beliefs, state = planner.observe(vectors[None])
        predictions = planner.predict(beliefs[0, -planner.max_jump :])
        return StorySoFar(sentences, len(sentences), vectors[-_RECENT:], beliefs[:, -1], state, predictions)

    def extend(self, story: StorySoFar, sentence: str, vector: Tensor) -> StorySoFar:
        beliefs, state = self._planner.observe(vector[None, None], story.state)
        predictions = torch.cat([story.predictions, self._planner.predict(beliefs[0])])[-self._planner.max_jump :]
        recent = torch.cat([story.recent, vector[None]])[-_RECENT:]
        return StorySoFar([*story.sentences, sentence], story.given, recent, beliefs[:, -1], state, predictions)

    def scores(self, story: StorySoFar, texts: list[str], vectors: Tensor, to_go: int = 0) -> list[float]:
        """For `texts`, with their `vectors` [N, E]. `to_go` more sentences will come between them and `after`."""
        if not texts:
            return []
        settings, vectors = self._settings, vectors.float()
        expected = (story.expected if settings.look_ahead else story.expected[:1]).float()  # [J, E]
        weights = 1 / torch.arange(1, len(expected) + 1, device=vectors.device)
        weights /= weights.sum()
        if settings.score == "cosine":
            scores = weights @ normalize(expected, dim=-1) @ normalize(vectors, dim=-1).T
            return checked_finite(scores + self._lead_in(story, vectors, to_go)).tolist()
        scores = (weights @ self._planner.match(expected, vectors)).float() + self._lead_in(story, vectors, to_go)
        scores += self._in_context(story, texts, vectors, to_go) - self._repeating(story, texts, vectors)
        scores -= settings.variety * scores.new_tensor(stale_shares(story.sentences[-_JUST_WRITTEN:], texts))
        if settings.cohesion:
            just_written = story.sentences[story.given :][-_JUST_WRITTEN:]
            scores += settings.cohesion * scores.new_tensor(cohesions(story.sentences[-_RECENT:], just_written, texts))
        return checked_finite(scores).tolist()

    def _in_context(self, story: StorySoFar, texts: list[str], vectors: Tensor, to_go: int) -> Tensor:
        """[N]. Only a gap's last sentence has to link to the very words that follow."""
        settings, scores = self._settings, vectors.new_zeros(len(vectors))
        critic, after = (
            self._model.critic if settings.critic else None,
            [] if to_go or not settings.link else self._after,
        )
        if critic or after or settings.likelihood:
            reading = InContext(self._model, story.sentences, texts, after, critic)
            scores += settings.likelihood * reading.likelihoods() + settings.link * reading.links()
            if critic:
                scores -= settings.critic * fault_odds(reading.verdicts(story.recent, vectors))
        return scores

    def _repeating(self, story: StorySoFar, texts: list[str], vectors: Tensor) -> Tensor:
        """[N]. What a planner expects most is what was just said, so saying it again has to cost something."""
        said = torch.cat([story.recent, self._after_vectors, torch.zeros_like(vectors[:1])]).float()
        closeness = (normalize(vectors, dim=-1) @ normalize(said, dim=-1).T).amax(-1)
        copied = vectors.new_tensor(copied_shares([*story.sentences[-_RECENT:], *self._after], texts))
        return _PARAPHRASE_PENALTY * (closeness - _PARAPHRASE_COSINE).relu() + _COPY_PENALTY * copied

    def _lead_in(self, story: StorySoFar, vectors: Tensor, to_go: int) -> Tensor:
        """[N]: the planner's evidence for the sentences of `after`, each at its own jump from the candidate."""
        if not self._after:
            return vectors.new_zeros(len(vectors))
        planner, after = self._planner, self._after_vectors.float()
        beliefs = torch.cat(
            [planner.observe(vector.to(story.recent)[None, None], story.state)[0][0] for vector in vectors]
        )
        distances = torch.arange(1, len(after) + 1, device=vectors.device)
        predictions = planner.predict(beliefs)[
            :, (to_go + distances).clamp(max=planner.max_jump) - 1
        ].float()  # [N, 3, E]
        if self._settings.score == "cosine":
            return torch.cosine_similarity(predictions, after, dim=-1) @ (1 / distances**2)
        # Against the story's other sentences, or a candidate would gain by making all of them likelier.
        logits = planner.match(predictions, torch.cat([after, story.recent.float(), torch.zeros_like(after[:1])]))
        return logits.float().log_softmax(-1).diagonal(dim1=1, dim2=2) @ (1 / distances**2)
