"""A benchmark of how well scores agree with people's ratings of stories, and with their flags on sentences."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats

from tdvae_stories.evaluation.cached_scorer import CachedScorer
from tdvae_stories.evaluation.journal import Journal
from tdvae_stories.evaluation.metrics import choice_hit
from tdvae_stories.evaluation.results import Estimate, Results, Table, Tables
from tdvae_stories.report.progress import track
from tdvae_stories.text.formats.ratings import RatedStory

_RESAMPLES = 1000


def run_ratings(
    sets: Mapping[str, Sequence[RatedStory]], scorers: Mapping[str, Any], folder: Path | None = None
) -> Tables:
    """Compute Spearman's correlation between each scorer's coherence and the ratings, on each set.

    All scorers share the same bootstrap resamples, so the intervals of their differences are paired.
    """
    journal = Journal(folder, "answers")
    reference = next(iter(scorers))
    rng = np.random.default_rng(0)
    cached = {row: CachedScorer(row, scorer, journal) for row, scorer in scorers.items()}
    flags = Results(reference)
    correlations: dict[str, dict[str, np.ndarray]] = {row: {} for row in scorers}
    for name, stories in sets.items():
        coherence: dict[str, list[float]] = {row: [] for row in scorers}
        for index, story in enumerate(track(stories, name)):
            for row, scorer in cached.items():
                misfit, value = scorer.score(story.sentences)
                coherence[row].append(value)
                flags.add(row, index, {f"flags/{name}": hit for hit in _flag_hits(story, misfit)})
        draws = np.vstack([np.arange(len(stories)), rng.integers(len(stories), size=(_RESAMPLES, len(stories)))])
        ratings = np.array([story.rating for story in stories])[draws]
        for row, values in coherence.items():
            correlations[row][name] = _spearman(np.array(values)[draws], ratings)

    counts = {name: len(stories) for name, stories in sets.items()} | {"Mean": sum(map(len, sets.values()))}
    for by_set in correlations.values():
        by_set["Mean"] = np.mean(list(by_set.values()), 0)

    def table(minus: Mapping[str, Any], rows: Sequence[str], more: Table) -> Table:
        return {
            row: {
                f"Spearman/{name}": _estimate(correlations[row][name] - minus.get(name, 0), counts[name])
                for name in counts
            }
            | more.get(row, {})
            for row in rows
        }

    rows = list(scorers)
    return Tables(
        reference, table({}, rows, flags.means()), table(correlations[reference], rows[1:], flags.differences())
    )


def _flag_hits(story: RatedStory, misfit: list[float]) -> list[float]:
    """Return the probability that a sentence which most raters flagged fits worse than one which none flagged.

    It is the only item of the list, which is empty unless the story has sentences of both sorts.
    """
    pairs = list(zip(story.flagged or [], misfit, strict=False))[1:]
    flagged = [value for share, value in pairs if share > 0.5]
    passed = [value for share, value in pairs if not share]
    return [fmean(choice_hit([bad, good], 0) for bad in flagged for good in passed)] if flagged and passed else []


def _spearman(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Spearman's correlation for each pair of rows, or 0 where either row is constant."""
    with warnings.catch_warnings(action="ignore", category=stats.ConstantInputWarning):
        correlations = stats.pearsonr(stats.rankdata(first, axis=1), stats.rankdata(second, axis=1), axis=1).statistic
    return np.nan_to_num(correlations)


def _estimate(values: np.ndarray, count: int) -> Estimate:
    """Summarise a statistic whose first value is from the whole set, and whose others are from its resamples."""
    return {"mean": values[0].item(), "interval": np.quantile(values[1:], [0.025, 0.975]).tolist(), "count": count}
