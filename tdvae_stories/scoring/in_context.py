"""The terms of a candidate's score for which GPT-2 reads it in its place: the critic's, its likelihood and its link."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain

import torch
from torch import Tensor

from tdvae_stories.models.backbone import clip
from tdvae_stories.models.critic.head import Critic
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.models.reading import Reading, read_branches, window_size
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring.criticism import planner_inputs, sentence_tokens
from tdvae_stories.scoring.evidence import weigh_evidence

_CRITICS_CONTEXT = 256  # tokens
_LINKS_CONTEXT = 96
_LINKED = 30  # tokens of the text after a gap
_BRANCHES_AT_ONCE = 24


class InContext:
    """One reading of each of `candidates`, between the end of `before` and the start of `after`."""

    def __init__(
        self,
        model: Stack,
        before: Sequence[str],
        candidates: Sequence[str],
        after: Sequence[str],
        critic: Critic | None,
    ) -> None:
        backbone, third = model.backbone, window_size(model.backbone) // 3
        room = min(third, _CRITICS_CONTEXT if critic else _LINKS_CONTEXT)
        recent = [clip(tokens, room) for tokens in sentence_tokens(backbone, before[-room:])]
        kept = sum(total <= room for total in accumulate(map(len, reversed(recent))))
        self._planner, self._critic, self._context = model.planner, critic, recent[len(recent) - kept :]
        self._candidates = [clip(tokens, third) for tokens in sentence_tokens(backbone, candidates)]
        linked = list(chain.from_iterable(sentence_tokens(backbone, after)))[: min(third, _LINKED)]
        context, self._readings = list(chain.from_iterable(self._context)), []
        for start in range(0, len(candidates), _BRANCHES_AT_ONCE):
            branches = [tokens + linked for tokens in self._candidates[start : start + _BRANCHES_AT_ONCE]]
            readings = read_branches(backbone, context, branches, critic, skip=0 if critic else len(context))
            self._stem, *rest = map(critic.narrow, readings) if critic else readings
            self._readings += rest

    def likelihoods(self) -> Tensor:
        """[N]: the log-probability of each candidate."""
        return torch.stack([reading.log_probs[: len(tokens)].sum() for tokens, reading in self._pairs()])

    def links(self) -> Tensor:
        """[N]: the log-probability of the text after each candidate."""
        return torch.stack([reading.log_probs[len(tokens) :].sum() for tokens, reading in self._pairs()])

    def verdicts(self, recent: Tensor, vectors: Tensor) -> Tensor:
        """[N, 1 + kinds]: the critic's logits. `recent` are the vectors of the end of `before`."""
        assert self._critic is not None
        context, logits = self._context[len(self._context) - min(len(self._context), len(recent)) :], []
        stem = self._stem[len(self._stem.tokens) - sum(map(len, context)) :]
        for (tokens, reading), vector in zip(self._pairs(), vectors, strict=True):
            story = torch.cat([recent[len(recent) - len(context) :], vector.to(recent)[None]])
            lengths = torch.tensor([*map(len, context), len(tokens)], device=story.device)
            inputs = planner_inputs(weigh_evidence(self._planner, story), story)
            logits.append(self._critic(Reading.joined([stem, reading[: len(tokens)]]), lengths, *inputs).so_far[-1])
        return torch.stack(logits)

    def _pairs(self) -> Iterator[tuple[Tokens, Reading]]:
        return zip(self._candidates, self._readings, strict=True)
