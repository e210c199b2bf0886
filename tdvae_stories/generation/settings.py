"""The settings of ranking and of the search. With those of sampling, they are all that the writing methods take."""

from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self

from tdvae_stories.lm.sampling import MOST, Count, Sampling, Weight
from tdvae_stories.storage.settings import Settings


@dataclass(frozen=True)
class Ranking(Settings):
    """How candidate sentences are scored. The defaults were chosen by blind reading of held-out stories."""

    score: Literal["fit", "cosine", "similarity"] = "fit"
    """fit is the planner's logit and the terms below. cosine is the paper's score, which takes none of them.
    similarity is a control: fit, with the plain likeness to the next beat or to `after` in the planner's place."""
    look_ahead: bool = False
    """Also compare a sentence with the jumpy predictions that were made at the points before it."""
    likelihood: Weight = 0.2
    """The weight of the language model's log-probability of the sentence, as if all were equally long. 0 is off."""
    variety: Weight = 8.0
    """The weight of not using the words of the last few sentences again. 0 is off."""
    link: Weight = 0.5
    """The weight of the language model's log-probability of the text after a gap. 0 is off."""
    length: Weight = 4.0
    """The weight of keeping to the draft's own length of sentence. 0 is off."""
    beat: Weight = 30.0
    """The weight of telling a beat that is due, or of keeping the meaning of a sentence that is rewritten."""


@dataclass(frozen=True)
class Search(Settings):
    """How many candidates are drawn, and how the planner takes part."""

    mode: Literal["sample", "rerank", "condition", "both"] = "rerank"
    """The planner takes no part, reranks the candidates, conditions the language model, or does both."""
    beam: Count = 1
    """The number of paths that are kept at each step."""
    candidates: Count = 8
    """The number of sentences that are sampled at each step, shared out among the paths."""
    plan_strength: Weight = 1.0
    """Conditioning scales the expected vector by this."""

    @property
    def reranks(self) -> bool:
        return self.mode in ("rerank", "both")

    @property
    def conditions(self) -> bool:
        return self.mode in ("condition", "both")


PLAIN_SAMPLING: dict[str, Any] = {"temperature": 1.0, "no_repeat": 0, "guidance": 0.0, "presence_penalty": 0.0}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "planner": {"likelihood": 0, "variety": 0, "length": 0},
    "paper": {
        "beam": 10,
        "candidates": 100,
        "score": "cosine",
        "likelihood": 0,
        "variety": 0,
        "length": 0,
        **PLAIN_SAMPLING,
    },
}
"""What each preset changes in the defaults."""
FUTURES: dict[str, Any] = {"plan_strength": 0.4}
"""What `futures` changes. At full strength, a sampled vector calls for words that have nothing to do with the story."""
REWRITING: dict[str, Any] = {"likelihood": 1.0, "variety": 0}
"""What `rewrite` changes. Its candidates differ in a word or two, which the language model is the best judge of."""


class WritingSettings(NamedTuple):
    sampling: Sampling
    ranking: Ranking
    search: Search

    @classmethod
    def of(cls, preset: str = "default", **changes: Any) -> Self:
        """Take a preset, with those `changes` that are not None."""
        if preset not in PRESETS:
            raise ValueError(f"preset should be one of {', '.join(PRESETS)}, not {preset!r}")
        names = {kind: [field.name for field in fields(kind)] for kind in (Sampling, Ranking, Search)}
        known = [name for group in names.values() for name in group]
        if unknown := changes.keys() - known:
            raise TypeError(f"unknown setting {min(unknown)!r}; choose from {', '.join(known)}")
        values = PRESETS[preset] | {name: value for name, value in changes.items() if value is not None}
        groups: Any = (
            kind.validated({name: values[name] for name in group if name in values}) for kind, group in names.items()
        )
        return cls(*groups)


def checked_count(name: str, value: Any, most: int = MOST) -> int:
    """Return any whole number from 1 to `most`, NumPy's included, as Python's."""
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise ValueError(f"{name} should be a whole number from 1 to {most:,}, not {value!r}")
    return int(value)
