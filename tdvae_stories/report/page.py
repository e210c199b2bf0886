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

_MOST_POINTS = 200  # on the curve; in a longer story each stands for the worst of a stretch
_LEAST_RANGE = 8  # of the curve's scale, so that small wobbles stay small


@dataclass(frozen=True)
class _Sentence:
    number: int
    text: str
    misfit: float
    finding: Any
    """The sentence's finding, or None."""


def score_fragment(
    texts: Sequence[str],
    misfit: Sequence[float],
    paragraph_starts: Sequence[int],
    findings: Sequence[Any],
    chapters: Sequence[tuple[str, int]],
) -> str:
    """Render a story's scores and findings as an HTML fragment.

    A finding has `index`, `kind`, `probability` and `reason`. A chapter is its title and its first sentence's index.
    """
    found = {finding.index: finding for finding in findings}
    sentences = [_Sentence(at + 1, texts[at], value, found.get(at)) for at, value in enumerate(misfit)]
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
        anchor="s" + hashlib.sha256(repr(texts).encode()).hexdigest()[:6],  # a notebook may show several reports
        count=len(sentences),
        found=[sentences[index] for index in found],
        chapters=[
            (title, start + 1, sum(index in found for index in range(start, end)))
            for (title, start), end in zip(chapters, ends, strict=True)
        ],
        points=points,
        stretch=stretch,
        y=lambda value: round(float(np.interp(value, scale, [96, 4])), 1),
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
