"""A benchmark of how many faults `score` finds, and how many clean sentences it flags."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from tdvae_stories.evaluation.cached_scorer import CachedScorer
from tdvae_stories.evaluation.journal import Journal
from tdvae_stories.evaluation.model_scorers import CriticRow, PlannerRow
from tdvae_stories.evaluation.results import Results
from tdvae_stories.models.calibration import FALSE_ALARM_RATE
from tdvae_stories.report.progress import track
from tdvae_stories.text import Story
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.records import json_records

MAIN_KINDS = ("name", "gender", "tense", "viewpoint", "repeat", "intruder")


@dataclass(frozen=True)
class Case:
    clean: Story | None
    """The story as its author wrote it. Without one, false alarms are counted among `sentences`."""
    sentences: list[str]
    faults: dict[int, str]
    """The kind of each fault, by the index of its sentence."""


def planted_cases(stories: Sequence[Story], kinds: Sequence[str], seed: int) -> Iterator[Case]:
    """Yield each story with one planted fault of each kind for which it has a suitable sentence."""
    if not kinds:
        yield from (Case(story, [], {}) for story in stories)
        return
    from tdvae_stories.training.critic.faults import Planter
    from tdvae_stories.training.critic.grammar import parse_story

    if unknown := set(kinds) - {*MAIN_KINDS, "order", "contradiction"}:
        raise ValueError(f"cannot plant {min(unknown)!r}; choose from {', '.join(MAIN_KINDS)}, order, contradiction")
    parsed = [parse_story(story.sentences) for story in stories]
    for story, sentences in zip(stories, parsed, strict=True):
        lines = Planter(sentences, parsed, random.Random(f"{seed} {story.sentences}"), None).plant(kinds)
        yield Case(story, [line.text for line in lines], {at: line.kind for at, line in enumerate(lines) if line.kind})


def written_cases(path: Path) -> Iterator[Case]:
    """Read cases from JSON Lines. A line has `sentences`, and `faults` that each have an `index` and a `kind`."""
    file = TextFile(path)
    for number, record in json_records(file):
        try:
            yield Case(
                None, list(record["sentences"]), {int(fault["index"]): fault["kind"] for fault in record["faults"]}
            )
        except (KeyError, TypeError, ValueError):
            raise file.error(number, "expected `sentences`, and `faults` with an `index` and a `kind` each") from None


def run_findings(cases: Sequence[Case], scorers: Mapping[str, Any], folder: Path | None = None) -> Results:
    """Measure the share of faults that each scorer finds, and its false alarm rate.

    A story model uses its own threshold. A control gets the one that flags `FALSE_ALARM_RATE` of the clean sentences.
    """
    journal = Journal(folder, "findings")
    results = Results(reference=next(iter(scorers)))
    cached = {name: CachedScorer(name, scorer, journal) for name, scorer in scorers.items()}
    answers = defaultdict(list)
    for case in track(cases, "Scoring stories"):
        for name, scorer in scorers.items():
            clean = _answer(cached[name], scorer, case.clean)
            faulty = _answer(cached[name], scorer, case.sentences)
            answers[name].append((clean or _without(faulty, case.faults), faulty))
    for name, scorer in scorers.items():
        pairs = answers[name]
        if not isinstance(scorer, CriticRow | PlannerRow):
            threshold = float(np.quantile([misfit for clean, _ in pairs for misfit, _ in clean], 1 - FALSE_ALARM_RATE))
            pairs = [(_flagged_above(threshold, clean), _flagged_above(threshold, faulty)) for clean, faulty in pairs]
        for index, (case, (clean, faulty)) in enumerate(zip(cases, pairs, strict=True)):
            results.add(name, index, _values(case, [kind for _, kind in clean], [kind for _, kind in faulty]))
        _add_mean_of_kinds(results, name)
    return results


Answer = list[tuple[float, str | None]]
"""Each sentence's misfit, and the kind of fault that it was flagged as, or None."""


def _answer(cached: CachedScorer, scorer: Any, text: Story | list[str] | None) -> Answer:
    sentences = text.sentences if isinstance(text, Story) else text

    def ask() -> Answer:
        report = scorer.score(text if isinstance(scorer, CriticRow | PlannerRow) else sentences)
        kinds = {finding.index: finding.kind for finding in report.findings}
        return [(misfit, kinds.get(index)) for index, misfit in enumerate(report.misfit)]

    layout = [text.headings, text.scene_starts] if isinstance(text, Story) else []
    return cached.get_or_compute([sentences, *layout], ask) if sentences else []


def _flagged_above(threshold: float, answer: Answer) -> Answer:
    return [(misfit, "misfit" if misfit > threshold else None) for misfit, _ in answer]


def _without(answer: Answer, faults: Mapping[int, str]) -> Answer:
    return [pair for index, pair in enumerate(answer) if index not in faults]


def _values(case: Case, clean: list[str | None], faulty: list[str | None]) -> dict[str, float]:
    values = {"findings/False alarms": fmean(kind is not None for kind in clean)}
    found = defaultdict(list)
    for index, kind in case.faults.items():
        found[kind].append(faulty[index] is not None)
    if found:
        values["findings/Found, all"] = fmean(hit for hits in found.values() for hit in hits)
    if named := [faulty[index] == kind for index, kind in case.faults.items() if faulty[index] not in (None, "misfit")]:
        values["findings/Right kind"] = fmean(named)
    return values | {f"found/{kind}": fmean(hits) for kind, hits in found.items()}


def _add_mean_of_kinds(results: Results, row: str) -> None:
    """Add the macro-average of recall over the main kinds of fault.

    Some stories have no place for a kind, so each story's result is weighted by the inverse of that kind's frequency.
    """
    columns = results.values[row]
    stories = columns["findings/False alarms"]
    kinds = [hits for kind in MAIN_KINDS if (hits := columns.get(f"found/{kind}"))]
    if len(kinds) < len(MAIN_KINDS):
        return
    means = [fmean(hits.values()) for hits in kinds]
    for index in stories:
        terms = [
            mean + (hits.get(index, mean) - mean) * len(stories) / len(hits)
            for hits, mean in zip(kinds, means, strict=True)
        ]
        results.add(row, index, {"findings/Found, mean of six kinds": fmean(terms)})
