"""Self-contained HTML: no script, and nothing fetched."""

import hashlib
import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from more_itertools import map_reduce

_MOST_POINTS = 200  # on the curve; in a longer story each stands for the worst of a stretch
_LEAST_RANGE = 8  # of the curve's scale, so that small wobbles stay small


@dataclass
class _Sentence:
    number: int
    text: str
    misfit: float
    finding: Any
    """The sentence's finding, or None."""
    shaded_by: Any = None
    """That finding, or the one of a passage that the sentence is part of."""
    steps: dict[str, tuple[int, int, int, int]] = field(default_factory=dict)
    """Among all findings, and among those of its kind: the one before, its own place, their count, and the next."""
    related: int | None = None
    twin: int | None = None
    """The number of a sentence whose finding is related to this one."""


def score_fragment(report: Any) -> str:
    """Render a `Report` as an HTML fragment."""
    texts = report.sentences
    misfit = report.misfit
    chapters = report.chapters
    headings = set(report.headings)
    found = {finding.index: finding for finding in report.findings}
    starts = [start for start, _ in report.spans]
    sentences = [_Sentence(at + 1, texts[at], value, found.get(at)) for at, value in enumerate(misfit)]
    in_order = [sentences[index] for index in sorted(found)]
    kinds = map_reduce(in_order, lambda sentence: sentence.finding.kind)
    for scope, members in [("all", in_order), *(("kind", members) for members in kinds.values())]:
        for place, sentence in enumerate(members):
            sentence.steps[scope] = (
                members[place - 1].number,
                place + 1,
                len(members),
                members[(place + 1) % len(members)].number,
            )
    for sentence in in_order:
        finding = sentence.finding
        for covered in sentences[finding.index : finding.index + finding.length]:
            covered.shaded_by = finding
        if finding.related:
            twin = sentences[bisect_right(starts, finding.related[0]) - 1]
            sentence.related = twin.number
            twin.twin = sentence.number
    stretch = math.ceil(len(sentences) / _MOST_POINTS)
    points = [
        max(sentences[start : start + stretch], key=lambda sentence: (sentence.finding is not None, sentence.misfit))
        for start in range(0, len(sentences), stretch)
    ]
    low = float(np.quantile([point.misfit for point in points], 0.05))
    scale = [low, max(low + _LEAST_RANGE, *misfit)]
    ends = [*(start for _, start in chapters), len(sentences)][1:]
    return _render(
        "score.html",
        anchor=_anchor(texts),
        count=len(sentences),
        found=[sentences[index] for index in found],
        chapters=[
            (title, start + 1, sum(index in found for index in range(start, end)))
            for (title, start), end in zip(chapters, ends, strict=True)
        ],
        kinds={kind: len(members) for kind, members in sorted(kinds.items())},
        scene_starts={start + 1 for start in report.scene_starts if start and start - 1 not in headings},
        headings={index + 1 for index in headings},
        points=points,
        stretch=stretch,
        y=lambda value: round(float(np.interp(value, scale, [96, 4])), 1),
        paragraphs=[
            sentences[start:end] for start, end in pairwise(sorted({0, *report.paragraph_starts, len(sentences)}))
        ],
    )


def continuation_fragment(
    opening: Sequence[str], choices: Sequence[Any], after: Sequence[str], beats: Sequence[Any]
) -> str:
    return _render("continuation.html", opening=opening, choices=choices, after=after, beats=beats)


def plans_fragment(
    opening: Sequence[str], futures: Sequence[Sequence[str]], places: Sequence[Sequence[float]], ending: Sequence[str]
) -> str:
    """Render futures as paths that run down from the story. `places` has each sentence's position across the map."""
    across = np.array(places)
    steps = across.shape[1]
    if ending:  # the paths draw together as they near it
        across = across * np.linspace(1, 0, steps + 1)[:-1]
    across = 50 + 40 * across / max(np.abs(across).max(), 1e-9)
    down = np.linspace(6, 94, steps + 1 + bool(ending))
    return _render(
        "plans.html",
        anchor=_anchor([opening, futures]),
        opening=opening,
        ending=ending[:1],
        futures=[
            {"sentences": sentences, "points": np.stack([row, down[1 : steps + 1]], 1).round(1).tolist()}
            for sentences, row in zip(futures, across, strict=True)
        ],
    )


def _anchor(content: Any) -> str:
    """Name a fragment's links apart from others', since a notebook may show several."""
    return "s" + hashlib.sha256(repr(content).encode()).hexdigest()[:6]


def whole_page(title: str, fragment: str) -> str:
    return _render("page.html", title=title, fragment=Markup(fragment))


def _render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("tdvae_stories.report")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
