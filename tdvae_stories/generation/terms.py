"""The terms that a candidate's score is a weighted sum of. Each maps `Candidates` to one number for each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from statistics import fmean
from typing import Any

import torch
from more_itertools import chunked
from torch import Tensor
from torch.nn.functional import normalize

from tdvae_stories.generation.outline import TOLD, telling
from tdvae_stories.generation.settings import Ranking
from tdvae_stories.lm.precision import float32_product
from tdvae_stories.lm.reading import read_branches, reading_window
from tdvae_stories.lm.tokens import clip
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring.critic_inputs import sentence_tokens
from tdvae_stories.text.words import ngrams, words

RECENT = 75
"""The number of recent sentences that a candidate should not repeat."""
_PARAPHRASE_COSINE = 0.8
_PARAPHRASE_PENALTY = 40.0
_COPY_PENALTY = 20.0
_USUAL_WORDS = 12
_MOST_WORDS = 28
_FOR_A_MEAN = 20  # sentences
_JUST_SAID = 4  # sentences
_USUAL_TOKENS = 16  # in a sentence
_SIMILARITY = 10.0  # makes cosines as varied as a planner's logits
_PLAN_WEIGHT = 30.0
_EARLY_PENALTY = 20.0
_CONTEXT_TOKENS = 96
_LINKED_TOKENS = 30  # of the text after a gap
_BRANCHES_AT_ONCE = 24


@dataclass(frozen=True)
class StorySoFar:
    """The sentences before a place, as the planner has read them."""

    sentences: list[str]
    recent: Tensor
    """The latest sentences' vectors [S, E]."""
    belief: Any
    """The planner's belief [1, H] after the last sentence."""
    state: Any
    predictions: Tensor
    """The predictions [S, J, E] that were made after each of the last J sentences."""

    @property
    def expected(self) -> Tensor:
        """The next sentence's vector [J, E], as it was predicted 1, 2... sentences before it."""
        return self.predictions.flip(0).diagonal().T


@dataclass(frozen=True)
class Goal:
    """Something that is to be told, and when."""

    text: str
    vector: Tensor
    wait: int
    """The number of sentences before it, from the candidate's place. At 0 the candidate should tell it."""


@dataclass
class Candidates:
    """Some sentences for one place, with all that a term may want to know."""

    model: Stack
    settings: Ranking
    story: StorySoFar
    texts: list[str]
    vectors: Tensor
    after: list[str]
    """The first sentences after the gap."""
    after_vectors: Tensor
    to_go: int
    """The number of sentences that will still come between the candidate and `after`."""
    due: Goal | None = None
    """The beat that the candidate should tell, or the sentence that it should say again."""
    ahead: Goal | None = None
    """The beat or the sentence that it should lead towards."""
    planned: Tensor | None = None
    """The vector [E] that a sampled plan has for this place."""
    words: float | None = None
    """The number of words that it should have."""

    @cached_property
    def log_probs(self) -> Tensor:
        """The mean log-probability of each candidate's tokens, and the total of the words after it: [N, 2]."""
        backbone = self.model.backbone
        third = reading_window(backbone) // 3
        room = min(third, _CONTEXT_TOKENS)
        recent = [clip(tokens, room) for tokens in sentence_tokens(backbone, self.story.sentences[-room:])]
        kept = sum(total <= room for total in accumulate(map(len, reversed(recent))))
        context = list(chain.from_iterable(recent[len(recent) - kept :]))
        after = self.after if self.settings.link and not self.to_go else []  # only a gap's last sentence must link
        linked = list(chain.from_iterable(sentence_tokens(backbone, after)))[: min(third, _LINKED_TOKENS)]
        sums = []
        for some in chunked(sentence_tokens(backbone, self.texts), _BRANCHES_AT_ONCE):
            branches = [clip(tokens, third) + linked for tokens in some]
            for reading in read_branches(backbone, context, branches, skip=len(context))[1:]:
                own, link = reading.log_probs.tensor_split([len(reading.tokens) - len(linked)])
                sums += [own.mean(), link.sum()]
        return torch.stack(sums).view(-1, 2)


Term = Callable[[Candidates], Tensor]


def weighted_terms(candidates: Candidates) -> list[tuple[float, Term]]:
    """List the terms with their weights. One whose weight is 0 is not computed."""
    settings = candidates.settings
    aims = candidates.ahead is not None and candidates.model.planner.can_aim and settings.score == "fit"
    terms: list[tuple[float, Term]] = [(1, aimed)] if aims else [(1, expectedness), (bool(candidates.after), lead_in)]
    if settings.score == "cosine":
        return terms
    if settings.score == "similarity":
        terms = [(_SIMILARITY, similarity)]
    return [
        *terms,
        (-_PARAPHRASE_PENALTY, paraphrase),
        (-_COPY_PENALTY, copied_phrases),
        (-settings.variety, stale_words),
        (-settings.length, wrong_length),
        (settings.likelihood * _USUAL_TOKENS, lambda batch: batch.log_probs[:, 0]),
        (settings.link if candidates.after and not candidates.to_go else 0, lambda batch: batch.log_probs[:, 1]),
        (settings.beat if candidates.due else 0, tells_what_is_due),
        (-_EARLY_PENALTY if candidates.after and settings.variety else 0, tells_what_follows),
        (0 if candidates.planned is None else _PLAN_WEIGHT, follows_plan),
    ]


def aimed(candidates: Candidates) -> Tensor:
    """Score each candidate by the planner's logit that it is the first step of the path to what lies ahead."""
    assert candidates.ahead is not None
    return candidates.model.planner.match(
        first_step(candidates.model, candidates.story, candidates.ahead), candidates.vectors
    )[0]


def first_step(model: Stack, story: StorySoFar, goal: Goal) -> Tensor:
    """Return the first vector [1, E] of the path from a story to a goal."""
    planner = model.planner
    belief, state = (story.belief, story.state) if story.sentences else planner.observe(0 * goal.vector[None, None])
    return planner.aim(belief.view(1, -1), state, goal.vector, min(goal.wait, planner.max_jump))[:, 0].float()


def similarity(candidates: Candidates) -> Tensor:
    goal = candidates.due or candidates.ahead
    return _cosines(candidates.vectors, goal.vector[None].float())[:, 0] if goal else 0 * candidates.vectors[:, 0]


def follows_plan(candidates: Candidates) -> Tensor:
    assert candidates.planned is not None
    return _cosines(candidates.vectors, candidates.planned[None].float())[:, 0]


def tells_what_is_due(candidates: Candidates) -> Tensor:
    assert candidates.due is not None
    return telling(candidates.due.text, candidates.due.vector, candidates.texts, candidates.vectors)


def tells_what_follows(candidates: Candidates) -> Tensor:
    """Measure how far each candidate goes towards saying what the text after the gap will say."""
    return (
        telling(candidates.after[0], candidates.after_vectors[0], candidates.texts, candidates.vectors) - TOLD / 2
    ).relu()


def wrong_length(candidates: Candidates) -> Tensor:
    wanted = candidates.words or usual_words(candidates.story.sentences or candidates.after)
    return candidates.vectors.new_tensor(
        [abs(math.log(max(1, len(words(text))) / wanted)) for text in candidates.texts]
    )


def usual_words(story: Sequence[str]) -> float:
    """Return the mean number of words in the story's latest sentences. A short story is taken to be nearly usual."""
    counts = [len(words(sentence)) for sentence in story[-_FOR_A_MEAN:]]
    return min(_MOST_WORDS, (sum(counts) + _USUAL_WORDS) / (len(counts) + 1))


def expectedness(candidates: Candidates) -> Tensor:
    """Score how well each candidate matches the planner's prediction: by its logit, or by the paper's cosine."""
    expected = candidates.story.expected[: None if candidates.settings.look_ahead else 1].float()  # [J, E]
    if candidates.settings.score == "cosine":
        matches = _cosines(expected, candidates.vectors)
    else:
        matches = candidates.model.planner.match(expected, candidates.vectors)
    weights = 1 / torch.arange(1, len(expected) + 1, device=expected.device)[:, None]
    return (weights * matches).sum(0) / weights.sum()


def lead_in(candidates: Candidates) -> Tensor:
    """Score the planner's evidence for the sentences after the gap, each at its own jump from the candidate."""
    planner = candidates.model.planner
    after = candidates.after_vectors
    beliefs = [
        planner.observe(vector.to(candidates.story.recent)[None, None], candidates.story.state)[0][0]
        for vector in candidates.vectors
    ]
    distances = torch.arange(1, len(after) + 1, device=after.device)
    jumps = (candidates.to_go + distances).clamp(max=planner.max_jump)
    predictions = planner.predict(torch.cat(beliefs))[:, jumps - 1].float()  # [N, 3, E]
    if candidates.settings.score == "cosine":
        evidence = torch.cosine_similarity(predictions, after, dim=-1)
    else:
        # Against the story's other sentences, or a candidate would gain by making all of them likelier.
        logits = planner.match(
            predictions, torch.cat([after, candidates.story.recent.float(), torch.zeros_like(after[:1])])
        )
        evidence = logits.log_softmax(-1).diagonal(dim1=1, dim2=2)
    return (evidence / distances**2).sum(1)


def paraphrase(candidates: Candidates) -> Tensor:
    """Measure how closely each candidate says again what the story says. A planner expects that most of all."""
    said = torch.cat(
        [candidates.story.recent.float(), candidates.after_vectors, torch.zeros_like(candidates.vectors[:1])]
    )
    return (_cosines(candidates.vectors, said).amax(-1) - _PARAPHRASE_COSINE).relu()


def copied_phrases(candidates: Candidates) -> Tensor:
    return candidates.vectors.new_tensor(
        copied_shares([*candidates.story.sentences[-RECENT:], *candidates.after], candidates.texts)
    )


def stale_words(candidates: Candidates) -> Tensor:
    """Measure the share of each candidate's words that were just said, or that it has already used."""
    said = set(words(" ".join(candidates.story.sentences[-_JUST_SAID:])))
    said -= set(words(candidates.due.text if candidates.due else ""))
    return candidates.vectors.new_tensor(
        [1 - len(set(used) - said) / max(1, len(used)) for used in map(words, candidates.texts)]
    )


def copied_shares(story: Sequence[str], texts: Sequence[str]) -> list[float]:
    """Return the share of each text's 4-grams that the story already has."""
    said = {gram for sentence in story for gram in ngrams(words(sentence), 4)}
    return [fmean([gram in said for gram in ngrams(words(text), 4)] or [0]) for text in texts]


def _cosines(rows: Tensor, columns: Tensor) -> Tensor:
    return float32_product(normalize(rows, dim=-1), normalize(columns, dim=-1).T)
