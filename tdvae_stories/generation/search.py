"""Beam search over the sentences of a gap."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from more_itertools import collapse
from torch import Tensor

from tdvae_stories.generation.candidates import draw_candidates, next_seed
from tdvae_stories.generation.continuation import Candidate, Choice
from tdvae_stories.generation.flashbacks import draw_first_words
from tdvae_stories.generation.ranking import Ranker
from tdvae_stories.generation.settings import WritingSettings
from tdvae_stories.generation.terms import StorySoFar
from tdvae_stories.generation.writers.base import Writer, WriterRequest

_FLASHBACK_OPENINGS = 4


@dataclass(frozen=True)
class Gap:
    """A place for `length` sentences between `before` and `after`. To continue a story, `after` is empty."""

    before: list[str]
    length: int
    after: list[str] = field(default_factory=list)
    premise: list[str] = field(default_factory=list)
    """What the story is about. It is no part of the text."""
    flashback: bool = False
    """Whether the gap's first sentence goes back to an earlier time."""


@dataclass(frozen=True)
class _Path:
    story: StorySoFar
    choices: tuple[Choice, ...] = ()
    total: float = 0.0


class Beam:
    """Keeps the best paths through one gap, by summed score."""

    def __init__(self, gap: Gap, settings: WritingSettings, ranker: Ranker, seed: int) -> None:
        self._gap = gap
        self._sampling = settings.sampling
        self._search = settings.search
        self._ranker = ranker
        self._seed = seed
        self._plans = settings.search.mode != "sample"
        self._paths = [_Path(ranker.read(gap.before or gap.premise if self._plans else []))]
        self._is_stuck = False

    @property
    def best(self) -> list[Choice]:
        return list(self._paths[0].choices)

    @property
    def agreed(self) -> list[Choice]:
        """The start that all paths share, which can no longer change."""
        places = zip(*(path.choices for path in self._paths), strict=True)
        return [first for first, *others in places if all(other is first for other in others)]

    def requests(self) -> list[list[WriterRequest]]:
        """List what each path asks of the writer."""
        return [] if self._is_stuck else [self._requests(number, path) for number, path in enumerate(self._paths)]

    def advance(self, written: list[list[str]]) -> None:
        """Take one step, given the candidates for each path."""
        if self._is_stuck:
            return
        options = [option for pair in zip(self._paths, written, strict=True) for option in self._options(*pair)]
        if not options:
            self._is_stuck = True
            warnings.warn(f"the writer gave no whole sentence, so the story stops after {len(self.best)}", stacklevel=2)
            return
        self._paths = []
        options.sort(key=lambda option: -option[0])
        for total, path, candidates, index, vectors in options[: self._search.beam]:
            kept = candidates[index]
            beaten = sorted(candidates[:index] + candidates[index + 1 :], key=lambda other: -(other.score or 0))
            story = self._ranker.extend(path.story, [kept.text], vectors[index, None]) if self._plans else path.story
            self._paths.append(_Path(story, (*path.choices, Choice(kept.text, kept.score, beaten)), total))

    def _options(self, path: _Path, written: list[str]) -> Iterator[tuple[float, _Path, list[Candidate], int, Tensor]]:
        texts = list(dict.fromkeys(written))
        vectors = self._ranker.embed(texts if self._plans else [])
        scores: Sequence[float | None] = [None] * len(texts)
        if self._search.reranks:
            scores = self._ranker.scores(path.story, texts, vectors, self._gap.length - len(path.choices) - 1)
        candidates = list(map(Candidate, texts, scores))
        return ((path.total + (score or 0), path, candidates, index, vectors) for index, score in enumerate(scores))

    def _requests(self, number: int, path: _Path) -> list[WriterRequest]:
        gap = self._gap
        search = self._search
        count = math.ceil(search.candidates / len(self._paths)) if search.reranks else 1
        seed = next_seed(self._seed, len(path.choices), number)
        story = gap.before + [choice.text for choice in path.choices]
        plan = search.plan_strength * path.story.expected[0] if search.conditions else None
        request = WriterRequest(
            story, count, seed, self._sampling, gap.premise, gap.after, len(path.choices), plan=plan
        )
        if not gap.flashback or path.choices:
            return [request]
        openings = draw_first_words(min(count, _FLASHBACK_OPENINGS), seed)
        share = math.ceil(count / len(openings))
        return [
            replace(request, count=share, seed=next_seed(seed, at), first_words=words)
            for at, words in enumerate(openings)
        ]


def advance_together(beams: Sequence[Beam], writer: Writer) -> None:
    """Take one step of each beam, with all their candidates sampled side by side."""
    wanted = [beam.requests() for beam in beams]
    if any(wanted):
        written = iter(draw_candidates(writer, list(collapse(wanted)), relaxes=True))
        for beam, paths in zip(beams, wanted, strict=True):
            beam.advance([list(chain.from_iterable(islice(written, len(requests)))) for requests in paths])
