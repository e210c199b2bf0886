"""The terms that a candidate's score is a weighted sum of. Each maps `Candidates` to one number for each."""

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
_JUST_SAID = 4  # sentences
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

    @cached_property
    def log_probs(self) -> Tensor:
        """The language model's log-probabilities [N, 2] of each candidate, and of the words that follow it."""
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
                sums += [part.sum() for part in reading.log_probs.tensor_split([len(reading.tokens) - len(linked)])]
        return torch.stack(sums).view(-1, 2)


Term = Callable[[Candidates], Tensor]


def weighted_terms(candidates: Candidates) -> list[tuple[float, Term]]:
    """List the terms with their weights. One whose weight is 0 is not computed."""
    settings = candidates.settings
    terms: list[tuple[float, Term]] = [(1, expectedness), (1 if candidates.after else 0, lead_in)]
    if settings.score == "cosine":
        return terms
    return [
        *terms,
        (-_PARAPHRASE_PENALTY, paraphrase),
        (-_COPY_PENALTY, copied_phrases),
        (-settings.variety, stale_words),
        (settings.likelihood, lambda batch: batch.log_probs[:, 0]),
        (settings.link if candidates.after and not candidates.to_go else 0, lambda batch: batch.log_probs[:, 1]),
    ]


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
    return candidates.vectors.new_tensor(
        [1 - len(set(used) - said) / max(1, len(used)) for used in map(words, candidates.texts)]
    )


def copied_shares(story: Sequence[str], texts: Sequence[str]) -> list[float]:
    """Return the share of each text's 4-grams that the story already has."""
    said = {gram for sentence in story for gram in ngrams(words(sentence), 4)}
    return [fmean([gram in said for gram in ngrams(words(text), 4)] or [0]) for text in texts]


def _cosines(rows: Tensor, columns: Tensor) -> Tensor:
    return float32_product(normalize(rows, dim=-1), normalize(columns, dim=-1).T)
