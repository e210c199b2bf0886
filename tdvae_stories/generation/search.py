"""Beam search over sentences."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

from torch import Tensor

from tdvae_stories.generation.reranking import Reading, Reranker
from tdvae_stories.generation.settings import SearchSettings
from tdvae_stories.generation.writers import Writer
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


def search(model: Stack, writer: Writer, opening: list[str], steps: int, settings: SearchSettings) -> Iterator[Choice]:
    """Yield each sentence of the path with the best summed score, as soon as every path in the beam agrees on it."""
    reranker = Reranker(model.planner, settings)
    paths, yielded = [_Path(reranker.read(opening, model.embed(opening)))], 0
    for step in range(steps):
        count = math.ceil(settings.candidates / len(paths)) if settings.reranks else 1
        options = [option for path in paths for option in _options(model, writer, reranker, path, count, settings)]
        if not options:
            warnings.warn(
                f"the writer gave no whole sentence, so the story stops after {step} of {steps}", stacklevel=2
            )
            break
        best = sorted(options, key=lambda option: -option[0].total)[: settings.beam]
        paths = [
            replace(path, story=reranker.extend(path.story, path.choices[-1].text, vector)) for path, vector in best
        ]
        while yielded <= step and all(path.choices[yielded] is paths[0].choices[yielded] for path in paths):
            yield paths[0].choices[yielded]
            yielded += 1
    yield from paths[0].choices[yielded:]


def _options(
    model: Stack, writer: Writer, reranker: Reranker, path: _Path, count: int, settings: SearchSettings
) -> list[tuple[_Path, Tensor]]:
    """The path with each new candidate chosen, and that candidate's vector. Only a kept path's story grows."""
    memory = None
    if settings.conditions:
        assert model.memory is not None
        memory = model.memory(settings.plan_strength * path.story.expected[:1])
    texts = list(dict.fromkeys(writer.write(path.story.sentences, count, memory)))
    if not texts:
        return []
    vectors = model.embed(texts)
    scores = reranker.scores(path.story, texts, vectors) if settings.reranks else [None] * len(texts)
    candidates = [Candidate(text, score) for text, score in zip(texts, scores, strict=True)]
    ranked = sorted(candidates, key=lambda candidate: -(candidate.score or 0))
    options = []
    for candidate, vector in zip(candidates, vectors, strict=True):
        choice = Choice(candidate.text, candidate.score, [other for other in ranked if other is not candidate])
        options.append((_Path(path.story, (*path.choices, choice), path.total + (choice.score or 0)), vector))
    return options
