"""Beam search over the sentences of a gap."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import torch

from tdvae_stories.generation.flashbacks import draw_first_words
from tdvae_stories.generation.gap import Gap
from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.generation.writers.base import CandidateRequest, Writer
from tdvae_stories.models.stack import Stack
from tdvae_stories.scoring.ranking import Ranker, StorySoFar

_FLASHBACK_OPENINGS = 4


@dataclass(frozen=True)
class Candidate:
    text: str
    score: float | None
    """The ranking's score, or None where nothing was reranked."""


@dataclass(frozen=True)
class Choice(Candidate):
    """A sentence that was kept."""

    alternatives: list[Candidate]
    """The other candidates for its place, best first. With a beam, one may score higher yet lead to a worse path."""


@dataclass(frozen=True)
class _Path:
    story: StorySoFar | None
    """None where the planner takes no part."""
    choices: tuple[Choice, ...] = ()
    total: float = 0.0

    @property
    def written(self) -> list[str]:
        return [choice.text for choice in self.choices]


class Beam:
    """The best paths through one gap, by summed score."""

    def __init__(self, model: Stack, gap: Gap, settings: SearchSettings, generator: torch.Generator) -> None:
        self._model, self._gap, self._settings, self._generator = model, gap, settings, generator
        self._ranker = Ranker(model, settings, gap.after)
        self._paths = [_Path(None if settings.mode == "sample" else self._ranker.read(gap.before or gap.premise))]
        self._is_stuck = False

    @property
    def best(self) -> list[Choice]:
        return list(self._paths[0].choices)

    @property
    def agreed(self) -> list[Choice]:
        """The start that all paths share, which can no longer change."""
        places = zip(*(path.choices for path in self._paths), strict=True)
        return [first for first, *others in places if all(other is first for other in others)]

    def requests(self) -> list[list[CandidateRequest]]:
        """What each path asks of the writer."""
        return [] if self._is_stuck else [self._requests(path) for path in self._paths]

    def advance(self, written: list[list[str]]) -> None:
        """Take one step, given the candidates for each path."""
        if self._is_stuck:
            return
        options = []
        for path, texts in zip(self._paths, written, strict=True):
            texts = list(dict.fromkeys(texts))
            vectors = self._model.embed(texts if path.story else [])
            scores: Sequence[float | None] = [None] * len(texts)
            if path.story and self._settings.reranks:
                scores = self._ranker.scores(path.story, texts, vectors, self._gap.length - len(path.choices) - 1)
            candidates = list(map(Candidate, texts, scores))
            options += [(path.total + (score or 0), path, candidates, at, vectors) for at, score in enumerate(scores)]
        if not options:
            self._is_stuck = True
            warnings.warn(f"the writer gave no whole sentence, so the story stops after {len(self.best)}", stacklevel=2)
            return
        self._paths = []
        for total, path, candidates, at, vectors in sorted(options, key=lambda option: -option[0])[
            : self._settings.beam
        ]:
            kept, beaten = (
                candidates[at],
                sorted(candidates[:at] + candidates[at + 1 :], key=lambda it: -(it.score or 0)),
            )
            story = self._ranker.extend(path.story, kept.text, vectors[at]) if path.story else None
            self._paths.append(_Path(story, (*path.choices, Choice(kept.text, kept.score, beaten)), total))

    def _requests(self, path: _Path) -> list[CandidateRequest]:
        gap, settings, memory = self._gap, self._settings, None
        if settings.conditions:
            assert self._model.memory is not None and path.story is not None
            memory = self._model.memory(settings.plan_strength * path.story.expected[:1])
        count = math.ceil(settings.candidates / len(self._paths)) if settings.reranks else 1
        story = gap.before + path.written
        request = CandidateRequest(story, count, self._generator, memory, gap.premise, gap.after, len(path.choices))
        if not gap.flashback or path.choices:
            return [request]
        openings = draw_first_words(min(count, _FLASHBACK_OPENINGS), self._generator)
        return [replace(request, count=math.ceil(count / len(openings)), first_words=words) for words in openings]


def advance_together(beams: Sequence[Beam], writer: Writer) -> None:
    """One step of each beam, with all their candidates sampled side by side."""
    wanted = [beam.requests() for beam in beams]
    if any(wanted):
        written = iter(writer.write([request for paths in wanted for requests in paths for request in requests]))
        for beam, paths in zip(beams, wanted, strict=True):
            beam.advance([list(chain.from_iterable([next(written) for _ in requests])) for requests in paths])
