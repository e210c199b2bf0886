"""How a story is continued."""

from dataclasses import dataclass, fields, replace
from typing import Any

MODES = ("sample", "rerank", "condition", "both")
SCORES = ("fit", "cosine")
MOST_CANDIDATES = 10_000


@dataclass(frozen=True)
class SearchSettings:
    mode: str = "rerank"
    """sample, rerank (by the planner), condition (GPT-2 on the plan), or both."""
    beam: int = 1
    candidates: int = 8
    """Sampled at each step, shared out among the beam's paths."""
    score: str = "fit"
    """fit is the planner's own logit, less penalties for repeating. cosine is the paper's score."""
    cohesion: float = 30.0
    """With the fit score: the weight of taking up the story's own names and things, in new words."""
    look_ahead: bool = False
    """Also compare a sentence with the jumpy predictions made at the points before it."""
    plan_strength: float = 1.0
    """Conditioning scales the expected vector by this."""
    max_tokens: int = 40
    top_p: float = 0.925

    def __post_init__(self) -> None:
        for name, choices in (("mode", MODES), ("score", SCORES)):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} should be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for name in ("beam", "candidates", "max_tokens"):
            check_count(name, getattr(self, name))
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top_p should be above 0 and at most 1, not {self.top_p}")
        for name in ("cohesion", "plan_strength"):
            if not 0 <= getattr(self, name) <= 100:
                raise ValueError(f"{name} should be from 0 to 100, not {getattr(self, name)}")

    @property
    def reranks(self) -> bool:
        return self.mode in ("rerank", "both")

    @property
    def conditions(self) -> bool:
        return self.mode in ("condition", "both")


def check_count(name: str, value: int) -> None:
    if not isinstance(value, int) or not 1 <= value <= MOST_CANDIDATES:
        raise ValueError(f"{name} should be a whole number from 1 to {MOST_CANDIDATES:,}, not {value!r}")


PRESETS = {"default": SearchSettings(), "paper": SearchSettings(beam=10, candidates=100, score="cosine")}


def search_settings(preset: str, changes: dict[str, Any]) -> SearchSettings:
    """A preset, with those `changes` that are not None."""
    if preset not in PRESETS:
        raise ValueError(f"preset should be one of {', '.join(PRESETS)}, not {preset!r}")
    names = [field.name for field in fields(SearchSettings)]
    if unknown := changes.keys() - names:
        raise TypeError(f"unknown setting {min(unknown)!r}; choose from {', '.join(names)}")
    return replace(PRESETS[preset], **{name: value for name, value in changes.items() if value is not None})
