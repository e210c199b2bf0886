"""The rows of the coherence table."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from tdvae_stories.evaluation import controls
from tdvae_stories.evaluation.coherence import Scorer
from tdvae_stories.evaluation.language_model import PerplexityScorer
from tdvae_stories.evaluation.model_scorers import CriticRow, LossRow, PlannerRow
from tdvae_stories.evaluation.results import seed_name
from tdvae_stories.lm.precision import Precision
from tdvae_stories.models.stack_folder import FORMAT
from tdvae_stories.scoring.cache import CachedModel, VectorCache
from tdvae_stories.story_model import StoryModel

ROWS = {
    "tdvae": "TD-VAE",
    "tdvae-paper": "TD-VAE, paper's score",
    "lstm": "LSTM",
    "transformer": "Transformer",
    "lm": "Language model",
    "words": "Control: word embeddings",
    "surface": "Control: length and spacing",
    "random": "Control: random",
}
MORE_ROWS = {
    "tdvae-link": "TD-VAE, with the language model's link",
    "lstm-paper": "LSTM, paper's score",
    "transformer-paper": "Transformer, paper's score",
    "critic": "Critic, trained on such faults",
    "critic-blind": "Critic, without the planner's inputs",
    "loss": "Control: the language model's loss in context",
    "minilm": "Control: all-MiniLM-L6-v2",
    "length": "Control: length",
    "position": "Control: position",
}
_SCORE_TITLES = {"fit": "", "cosine": ", paper's score"}


def standard_scorers(
    rows: Sequence[str] = tuple(ROWS),
    model: str | Path = "tdvae",
    device: str = "cpu",
    *,
    precision: Precision | None = None,
    trust_planner_code: bool = False,
    base_model: str | Path | None = None,
    scores: Sequence[str] = ("fit",),
) -> dict[str, Scorer]:
    """Build the named rows, and for each `title=folder` that model's planner. A title that recurs is another seed.

    `model` takes the TD-VAE's place, and lends its critic and its language model. Each `title=folder` gets a row for
    each of `scores`: fit, or the paper's cosine.
    """
    titles = ROWS | MORE_ROWS
    if unknown := {row for row in rows if "=" not in row} - titles.keys():
        raise ValueError(f"unknown scorer {min(unknown)!r}; choose from {', '.join(titles)}, or title=folder")
    if not scores or set(scores) - _SCORE_TITLES.keys():
        raise ValueError(f"the scores should be fit, cosine or both, not {','.join(scores)!r}")
    if clashes := {row.partition("=")[0] for row in rows if "=" in row} & {"Chance", *map(titles.get, rows)}:
        raise ValueError(f"two different rows would be called {min(clashes)}; give your own another title")
    vectors: dict[str, VectorCache] = {}

    @cache
    def load(source: str | Path) -> CachedModel:
        base = None if source in FORMAT.bundled else base_model
        loaded = StoryModel.from_pretrained(
            source, precision=precision, trust_planner_code=trust_planner_code, base_model=base
        ).to(device)
        return CachedModel(loaded, vectors=vectors.setdefault(loaded.vectors_fingerprint(), VectorCache(loaded.embed)))

    builders: dict[str, Callable[[], Any]] = {
        "tdvae": lambda: PlannerRow(load(model)),
        "tdvae-paper": lambda: PlannerRow(load(model), "cosine"),
        "tdvae-link": lambda: PlannerRow(load(model), link=None),
        "lstm": lambda: PlannerRow(load("lstm")),
        "lstm-paper": lambda: PlannerRow(load("lstm"), "cosine"),
        "transformer": lambda: PlannerRow(load("transformer")),
        "transformer-paper": lambda: PlannerRow(load("transformer"), "cosine"),
        "critic": lambda: CriticRow(load(model)),
        "critic-blind": lambda: CriticRow(load(model), hides_planner=True),
        "loss": lambda: LossRow(load(model)),
        "lm": lambda: PerplexityScorer(load(model).model),
        "words": lambda: controls.CosineScorer(controls.mean_embeddings(load(model).model.backbone)),
        "minilm": lambda: controls.CosineScorer(controls.minilm_vectors(device)),
        "surface": controls.SurfaceScorer,
        "length": controls.LengthScorer,
        "position": controls.PositionScorer,
        "random": controls.RandomScorer,
    }
    named: list[tuple[str, Scorer]] = []
    for row in rows:
        title, _, source = row.partition("=")
        if source:
            named += [(title + _SCORE_TITLES[score], PlannerRow(load(source), score)) for score in scores]
        else:
            named.append((titles[row].replace("TD-VAE", "TD-VAE" if model == "tdvae" else str(model)), builders[row]()))
    by_title = map_reduce(named, itemgetter(0), itemgetter(1))
    return {seed_name(title, at): scorer for title, seeds in by_title.items() for at, scorer in enumerate(seeds, 1)}
