"""A wrapper that validates and caches a scorer's outputs during a benchmark."""

import inspect
import math
import random
from collections.abc import Callable, Iterable
from typing import Any

from tdvae_stories.evaluation.journal import Journal

Question = tuple[list[str], list[str]]
"""A ranking question: the story so far, and the candidates for its next sentence."""


class CachedScorer:
    """A scorer whose outputs are validated and cached. The cache is on disk only if the scorer has a `fingerprint`."""

    def __init__(self, name: str, scorer: Any, journal: Journal) -> None:
        self._name = name
        self._scorer = scorer
        fingerprint = getattr(scorer, "fingerprint", None)
        self._fingerprint = fingerprint if isinstance(fingerprint, str) else None
        self._journal = journal if self._fingerprint else Journal(None, name)
        if not (self.can("score") or self.can("rank")):
            raise TypeError(f"the scorer {name!r} has neither a `score` nor a `rank` method")

    def can(self, method: str, argument: str | None = None) -> bool:
        """Tell whether the scorer has this method, and whether that takes `argument` if one is named."""
        found = getattr(self._scorer, method, None)
        return callable(found) and (argument is None or argument in inspect.signature(found).parameters)

    def score(self, sentences: list[str]) -> tuple[list[float], float]:
        def ask() -> tuple[list[float], float]:
            report = self._scorer.score(list(sentences))
            return self._checked(report.misfit, len(sentences)), self._checked([report.coherence], 1)[0]

        return self.get_or_compute(["score", sentences], ask)

    def rank(self, questions: list[Question], seed: int, method: str = "rank", **options: Any) -> list[list[float]]:
        """Score each question's candidates. They are shuffled first, so that position cannot reveal the answer."""

        def ask(context: list[str], candidates: list[str]) -> list[float]:
            order = random.Random(f"{seed} {context[-1:]} {candidates}").sample(range(len(candidates)), len(candidates))
            reply = getattr(self._scorer, method)(list(context), [candidates[index] for index in order], **options)
            return [score for _, score in sorted(zip(order, self._checked(reply, len(candidates)), strict=True))]

        key = [method, seed, questions, *options.items()]
        return self.get_or_compute(key, lambda: [ask(*question) for question in questions])

    def get_or_compute(self, question: list[Any], ask: Callable[[], Any]) -> Any:
        return self._journal.get([self._fingerprint, *question], ask)

    def _checked(self, values: Iterable[float], count: int) -> list[float]:
        numbers = [float(value) for value in values]
        if len(numbers) != count or not all(map(math.isfinite, numbers)):
            raise ValueError(f"the scorer {self._name!r} should give {count} finite numbers, and gave {numbers}")
        return numbers
