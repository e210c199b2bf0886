"""The statistics that Wilmot and Keller, and Han et al., report from people's ratings."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
from more_itertools import map_reduce
from scipy import stats

from tdvae_stories.text.time_order import after_accuracy, temporal_diversity


@dataclass(frozen=True)
class Rating:
    """One rater's answers about one system's story for one item."""

    item: int | str
    system: str
    rater: str
    interest: float | None
    """The story's rank, reversed as in Han et al.: the best of five stories gets 5."""
    coherence: float | None = None
    order: Sequence[str] | None = None
    """For each pair of neighbouring sentences: whether the first starts before or after the second, or vague."""
    requested: Sequence[str] | None = None
    mark: float | None = None
    """The story's mark, from 1 to 5."""
    coherence_rank: float | None = None
    """The story's rank for coherence, as in Wilmot and Keller. The best is 1."""
    fluency_rank: float | None = None
    """The story's rank for fluency, as in Wilmot and Keller. The best is 1."""


_OTHER_QUESTIONS = ("mark", "coherence_rank", "fluency_rank")


def analyse(ratings: Sequence[Rating]) -> dict[str, Any]:
    """Return each system's means, paired tests, agreement between raters, and the regression of interest.

    A statistic for which there is too little data is None.
    """
    by_system = dict(sorted(map_reduce(ratings, lambda rating: rating.system).items()))
    return {
        "systems": {system: _summary(given, len(by_system)) for system, given in by_system.items()},
        "paired_tests": _paired_tests(by_system, "interest"),
        "krippendorff_alpha": _agreement(ratings, "interest"),
        "regression_of_interest": _regression(ratings),
    } | {
        question: {
            "systems": {
                system: _with_interval(list(_by_item(given, question).values())) for system, given in by_system.items()
            },
            "paired_tests": _paired_tests(by_system, question),
            "krippendorff_alpha": _agreement(ratings, question),
        }
        for question in _OTHER_QUESTIONS
        if _by_item(ratings, question)
    }


def _by_item(ratings: Sequence[Rating], question: str) -> dict[int | str, float]:
    """Return each item's mean answer to a question, over its raters."""
    answers = defaultdict(list)
    for rating in ratings:
        if (answer := getattr(rating, question)) is not None:
            answers[rating.item].append(answer)
    return {item: fmean(values) for item, values in answers.items()}


def _with_interval(values: Sequence[float]) -> dict[str, float | None]:
    return {"mean": _mean(values), "margin": _margin(values)}


def _margin(values: Sequence[float]) -> float | None:
    """Return half the width of Student's 95% interval."""
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else None


def _summary(ratings: list[Rating], systems: int) -> dict[str, float | None]:
    interest = _mean([rating.interest for rating in ratings if rating.interest is not None])
    labels = [label for rating in ratings for label in rating.order or []]
    pairs = [pair for r in ratings if r.order and r.requested for pair in zip(r.requested, r.order, strict=True)]
    strict, relaxed = after_accuracy([asked for asked, _ in pairs], [label for _, label in pairs])
    return {
        "mean_rank": None if interest is None else systems + 1 - interest,
        "mean_interest": interest,
        "mean_coherence": _mean([rating.coherence for rating in ratings if rating.coherence is not None]),
        "temporal_diversity": temporal_diversity(labels) if labels else None,
        "strict_accuracy": strict,
        "relaxed_accuracy": relaxed,
    }


def _paired_tests(by_system: dict[str, list[Rating]], question: str) -> list[dict[str, Any]]:
    """Compare each pair of systems by Wilcoxon's signed-rank test on the items' means, with Holm's correction."""
    from statsmodels.stats.multitest import multipletests

    answers = {system: means for system, ratings in by_system.items() if (means := _by_item(ratings, question))}
    tests: list[dict[str, Any]] = []
    for (first, ours), (second, theirs) in combinations(answers.items(), 2):
        gaps = [ours[item] - theirs[item] for item in ours if item in theirs]
        p = float(stats.wilcoxon(gaps).pvalue) if any(gaps) else 1.0
        gap = {f"{question}_gap": _mean(gaps), "margin": _margin(gaps)}
        tests.append({"first": first, "second": second, "items": len(gaps), **gap, "p": p})
    corrected = multipletests([test["p"] for test in tests], method="holm")[1] if tests else []
    return [test | {"p_holm": float(p)} for test, p in zip(tests, corrected, strict=True)]


def _agreement(ratings: Sequence[Rating], question: str) -> float | None:
    """Return Krippendorff's alpha with the interval metric. Only stories with more than one rater count."""
    from nltk.metrics.agreement import AnnotationTask
    from nltk.metrics.distance import interval_distance

    ratings = [rating for rating in ratings if getattr(rating, question) is not None]
    raters = Counter((rating.item, rating.system) for rating in ratings)
    shared = [
        (r.rater, repr((r.item, r.system)), getattr(r, question)) for r in ratings if raters[r.item, r.system] > 1
    ]
    return AnnotationTask(shared, interval_distance).alpha() if len({value for *_, value in shared}) > 1 else None


def _regression(ratings: Sequence[Rating]) -> dict[str, dict[str, float]] | None:
    """Regress interest on coherence, the entropy of a story's labels and its count of "after", by least squares."""
    from statsmodels.regression.linear_model import OLS

    names = ("intercept", "coherence", "entropy", "after_count")
    rows = np.array(
        [
            [rating.interest, 1, rating.coherence, temporal_diversity(rating.order), rating.order.count("after")]
            for rating in ratings
            if rating.order and rating.coherence is not None and rating.interest is not None
        ]
    )
    if len(rows) <= len(names) or np.linalg.matrix_rank(rows[:, 1:]) < len(names):
        return None
    fit = OLS(rows[:, 0], rows[:, 1:]).fit()
    return {
        name: {"coefficient": float(b), "p": float(p)}
        for name, b, p in zip(names, fit.params, fit.pvalues, strict=True)
    }


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
