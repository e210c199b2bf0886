"""Self-contained HTML: no script, and nothing fetched."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from tdvae_stories.report.shading import ORDINARY, WORTH_A_LOOK, percentile, shade

_WORST_LISTED = 5
_MOST_POINTS = 200  # on the curve; in a longer story each stands for the worst of a stretch


@dataclass(frozen=True)
class _Sentence:
    number: int
    text: str
    misfit: float
    percentile: float
    shade: float


def score_fragment(texts: Sequence[str], misfit: Sequence[float], paragraph_starts: Sequence[int]) -> str:
    sentences = [
        _Sentence(number, text, value, percentile(value), shade(value))
        for number, (text, value) in enumerate(zip(texts, misfit, strict=True), 1)
    ]
    ranked = sorted(sentences, key=lambda sentence: -sentence.misfit)
    stretch = math.ceil(len(sentences) / _MOST_POINTS)
    points = [
        max(sentences[start : start + stretch], key=lambda sentence: sentence.misfit)
        for start in range(0, len(sentences), stretch)
    ]
    # The scale is ordinary stories' range at least, so that small wobbles stay small.
    scale = [min(*ORDINARY.values(), *misfit), max(*ORDINARY.values(), *misfit)]
    return _render(
        "score.html",
        anchor="s" + hashlib.sha256(repr(texts).encode()).hexdigest()[:6],  # a notebook may show several reports
        count=len(sentences),
        worst=[sentence for sentence in ranked[:_WORST_LISTED] if sentence.percentile >= WORTH_A_LOOK],
        points=points,
        stretch=stretch,
        y=lambda value: round(float(np.interp(value, scale, [96, 4])), 1),
        threshold=ORDINARY[WORTH_A_LOOK],
        paragraphs=[sentences[start:end] for start, end in pairwise(sorted({0, *paragraph_starts, len(sentences)}))],
    )


def continuation_fragment(opening: Sequence[str], choices: Sequence[Any], after: Sequence[str]) -> str:
    return _render("continuation.html", opening=opening, choices=choices, after=after)


def whole_page(title: str, fragment: str) -> str:
    return _render("page.html", title=title, fragment=Markup(fragment))


def _render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("tdvae_stories.report")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
