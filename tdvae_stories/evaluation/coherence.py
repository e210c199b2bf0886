"""Swap, mutation, block shuffle, next of 10, copy rate and Story Cloze, for any scorer."""

import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

from tdvae_stories.evaluation.corruptions import Corrupted, Forger, corrupt
from tdvae_stories.evaluation.forger import ModelForger
from tdvae_stories.evaluation.journal import Journal
from tdvae_stories.evaluation.metrics import choice_hit, top_k_hit
from tdvae_stories.evaluation.results import Results
from tdvae_stories.report.progress import track
from tdvae_stories.scoring import Report
from tdvae_stories.text import Story
from tdvae_stories.text.files import TextFile
from tdvae_stories.text.rocstories import ClozeItem, read_cloze

TASKS = ("swap", "mutation", "shuffle", "next")
_CHOICES = 10
_LEAST_CONTEXT = 5


class Scorer(Protocol):
    """What a `StoryModel` has. A scorer with only one of the two methods sits out the other's tasks.

    Give it a `fingerprint` string, which changes when its answers would, and a run's folder will keep them.
    """

    def score(self, sentences: list[str], /) -> Report:
        """Anything with `misfit`, a number for each sentence, and `coherence`."""

    def rank(self, sentences: list[str], candidates: list[str], /) -> list[float]:
        """A number for each candidate: higher is the better next sentence."""


def run_coherence(
    stories: Iterable[Story],
    scorers: Mapping[str, Scorer],
    *,
    tasks: Sequence[str] = TASKS,
    cloze: str | Path | None = None,
    cloze_items: int | None = None,
    forger: Forger | None = None,
    seed: int = 0,
    folder: str | Path | None = None,
    progress: bool = True,
) -> Results:
    """Put the same questions to every scorer. Differences are against the first.

    Args:
        stories: Usually from `draw_stories`.
        scorers: By the names that their rows get. A row for chance is added.
        tasks: Of swap, mutation, shuffle and next, which gives next of 10 and the copy rate.
        cloze: Story Cloze's CSV, with answers. `cloze_items` takes only its start.
        forger: Writes the mutation task's sentences: GPT-2 by default.
        folder: Keeps the corrupted stories and the answers, to resume from and to reuse.
    """
    if unknown := set(tasks) - set(TASKS):
        raise ValueError(f"unknown task {min(unknown)!r}; choose from {', '.join(TASKS)}")
    if not scorers:
        raise ValueError("give at least one scorer")
    items = list(islice(read_cloze(TextFile(Path(cloze).expanduser())), cloze_items)) if cloze else []
    corruptions, answers = Journal(folder, "corruptions"), Journal(folder, "answers")
    forger = forger or ModelForger()
    kinds = [task for task in ("swap", "mutation") if task in tasks]
    kinds += [f"shuffle-{size}" for size in range(1, 6) if "shuffle" in tasks]
    askers = {name: _Asker(name, scorer, answers) for name, scorer in {**scorers, "Chance": _Constant()}.items()}

    results = Results(reference=next(iter(scorers)))
    for index, story in enumerate(track(list(stories) if tasks else [], "Scoring stories", progress)):
        copies = {kind: corrupt(story.sentences, kind, seed, forger, corruptions) for kind in kinds}
        for name, asker in askers.items():
            if asker.can("score"):
                for kind, copy in copies.items():
                    results.add(name, index, _corruption_values(asker, story.sentences, kind, copy) if copy else {})
            if asker.can("rank") and "next" in tasks:
                results.add(name, index, _next_values(asker, story.sentences, seed))
    for index, item in enumerate(track(items, "Story Cloze", progress)):
        for name, asker in askers.items():
            if asker.can("rank"):
                results.add(name, index, _cloze_values(asker, item, seed))
    return results


def _corruption_values(asker: "_Asker", sentences: list[str], kind: str, copy: Corrupted) -> dict[str, float]:
    (_, original), (misfit, corrupted) = asker.score(sentences), asker.score(copy.sentences)
    easy = choice_hit([original, corrupted], 0)
    if kind.startswith("shuffle"):
        return {kind.replace("-", "/k="): easy}
    return {f"{kind}/Easy": easy} | {f"{kind}/K-{k}": top_k_hit(misfit, copy.positions, k) for k in (1, 5, 10)}


def _next_values(asker: "_Asker", sentences: list[str], seed: int) -> dict[str, float]:
    """Means over the story, since its places are not independent."""
    places = range(_LEAST_CONTEXT, len(sentences) - _CHOICES + 1)
    if not places:
        return {}
    # The candidates are a copy of the last sentence, the true next one, and the nine after that.
    answers = asker.rank([(sentences[:place], sentences[place - 1 : place + _CHOICES]) for place in places], seed)
    return {
        "next/Next of 10": fmean(choice_hit(scores[1:], 0) for scores in answers),
        "next/Copy rate": fmean(choice_hit(scores[:2], 0) for scores in answers),
    }


def _cloze_values(asker: "_Asker", item: ClozeItem, seed: int) -> dict[str, float]:
    (scores,) = asker.rank([(item.context, [item.right, item.wrong])], seed)
    return {"cloze/Story Cloze": choice_hit(scores, 0)}


class _Asker:
    """Stands between the tasks and a scorer: hides where the answer is, checks replies, and keeps them."""

    def __init__(self, name: str, scorer: Any, journal: Journal) -> None:
        self._name, self._scorer = name, scorer
        fingerprint = getattr(scorer, "fingerprint", None)
        self._fingerprint = fingerprint if isinstance(fingerprint, str) else None
        self._journal = journal if self._fingerprint else Journal(None, name)
        if not (self.can("score") or self.can("rank")):
            raise TypeError(f"the scorer {name!r} has neither a `score` nor a `rank` method")

    def can(self, method: str) -> bool:
        return callable(getattr(self._scorer, method, None))

    def score(self, sentences: list[str]) -> tuple[list[float], float]:
        def ask() -> tuple[list[float], float]:
            report = self._scorer.score(list(sentences))
            return self._checked(report.misfit, len(sentences)), self._checked([report.coherence], 1)[0]

        return self._remembered(["score", sentences], ask)

    def rank(self, questions: list[tuple[list[str], list[str]]], seed: int) -> list[list[float]]:
        def ask(context: list[str], candidates: list[str]) -> list[float]:
            order = random.Random(f"{seed} {context[-1:]} {candidates}").sample(range(len(candidates)), len(candidates))
            scores = self._checked(self._scorer.rank(list(context), [candidates[i] for i in order]), len(candidates))
            return [score for _, score in sorted(zip(order, scores, strict=True))]

        return self._remembered(["rank", seed, questions], lambda: [ask(*question) for question in questions])

    def _remembered(self, question: list[Any], ask: Callable[[], Any]) -> Any:
        return self._journal.get([self._fingerprint, *question], ask)

    def _checked(self, values: Iterable[float], count: int) -> list[float]:
        numbers = [float(value) for value in values]
        if len(numbers) != count or not all(map(math.isfinite, numbers)):
            raise ValueError(f"the scorer {self._name!r} should give {count} finite numbers, and gave {numbers}")
        return numbers


class _Constant:
    """All ties, so its row is chance, worked out story by story."""

    def score(self, sentences: list[str]) -> Report:
        return Report(sentences, [0.0] * len(sentences), 0.0)

    def rank(self, sentences: list[str], candidates: list[str]) -> list[float]:
        return [0.0] * len(candidates)
