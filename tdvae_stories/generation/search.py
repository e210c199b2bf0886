"""Beam search over sentences."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor

from tdvae_stories.generation.reranking import Reading, Reranker
from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.generation.writers import Job, Writer
from tdvae_stories.models.attention import KeysValues
from tdvae_stories.models.stack import Stack


@dataclass(frozen=True)
class Candidate:
    text: str
    score: float | None
    """The planner's score, or None where nothing was reranked."""


@dataclass(frozen=True)
class Choice(Candidate):
    """A sentence that was kept."""

    alternatives: list[Candidate]
    """The other candidates for its place, best first. With a beam, one may score higher yet lead to a worse path."""


@dataclass(frozen=True)
class _Path:
    story: Reading
    choices: tuple[Choice, ...] = ()
    total: float = 0.0


class Beam:
    """The best paths of one story, by summed score."""

    def __init__(self, model: Stack, opening: list[str], settings: SearchSettings, generator: torch.Generator) -> None:
        self._model, self._settings, self._generator = model, settings, generator
        self._reranker = Reranker(model.planner, settings)
        self._paths = [_Path(self._reranker.read(opening, model.embed(opening)))]
        self._is_stuck = False

    @property
    def best(self) -> list[Choice]:
        return list(self._paths[0].choices)

    @property
    def agreed(self) -> list[Choice]:
        """The start that all paths share, which can no longer change."""
        places = zip(*(path.choices for path in self._paths), strict=True)
        return [first for first, *others in places if all(other is first for other in others)]

    def jobs(self) -> list[Job]:
        count = math.ceil(self._settings.candidates / len(self._paths)) if self._settings.reranks else 1
        paths = [] if self._is_stuck else self._paths
        return [Job(path.story.sentences, count, self._generator, self._memory(path)) for path in paths]

    def advance(self, candidates: list[list[str]]) -> None:
        """Take one step, given what was written for each of `jobs()`."""
        if self._is_stuck:
            return
        options = [
            option for path, texts in zip(self._paths, candidates, strict=True) for option in self._options(path, texts)
        ]
        if not options:
            self._is_stuck = True
            warnings.warn(f"the writer gave no whole sentence, so the story stops after {len(self.best)}", stacklevel=2)
            return
        self._paths = [
            replace(path, story=self._reranker.extend(path.story, path.choices[-1].text, vector))
            for path, vector in sorted(options, key=lambda option: -option[0].total)[: self._settings.beam]
        ]

    def _memory(self, path: _Path) -> KeysValues | None:
        if not self._settings.conditions:
            return None
        assert self._model.memory is not None
        return self._model.memory(self._settings.plan_strength * path.story.expected[:1])

    def _options(self, path: _Path, texts: list[str]) -> Iterator[tuple[_Path, Tensor]]:
        """The path with each candidate chosen, and that candidate's vector. Only a kept path's story grows."""
        texts = list(dict.fromkeys(texts))
        vectors = self._model.embed(texts)
        scores = self._reranker.scores(path.story, texts, vectors) if self._settings.reranks else [None] * len(texts)
        candidates = [Candidate(text, score) for text, score in zip(texts, scores, strict=True)]
        ranked = sorted(candidates, key=lambda candidate: -(candidate.score or 0))
        for candidate, vector in zip(candidates, vectors, strict=True):
            choice = Choice(candidate.text, candidate.score, [other for other in ranked if other is not candidate])
            yield _Path(path.story, (*path.choices, choice), path.total + (choice.score or 0)), vector


def advance_together(beams: Sequence[Beam], writer: Writer) -> None:
    """One step of each beam, with all their candidates sampled side by side."""
    jobs = [beam.jobs() for beam in beams]
    if any(jobs):
        written = iter(writer.write(list(chain.from_iterable(jobs))))
        for beam, own in zip(beams, jobs, strict=True):
            beam.advance([next(written) for _ in own])
