"""How a gap in a story is filled."""

from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from tdvae_stories.scoring.ranking import RankingSettings

MODES = ("sample", "rerank", "condition", "both")
SCORES = ("fit", "cosine")
MOST_CANDIDATES = 10_000

_RANGES = {
    "cohesion": (0, 100),
    "critic": (0, 100),
    "likelihood": (0, 100),
    "link": (0, 100),
    "variety": (0, 100),
    "plan_strength": (0, 100),
    "temperature": (0.01, 10),
    "guidance": (0, 10),
    "presence_penalty": (0, 100),
}


@dataclass(frozen=True)
class SearchSettings(RankingSettings):
    mode: str = "rerank"
    """sample, rerank (by the planner), condition (GPT-2 on the plan), or both."""
    beam: int = 1
    candidates: int = 8
    """Sampled at each step, shared out among the beam's paths."""
    plan_strength: float = 1.0
    """Conditioning scales the expected vector by this."""
    max_tokens: int = 40
    top_p: float = 0.925
    temperature: float = 1.0
    no_repeat: int = 0
    """No word may complete a run of this many tokens that the story already has. 0 allows any."""
    guidance: float = 0.0
    """The weight of what the story adds to a token's log-probability, over the same writer's without the story."""
    presence_penalty: float = 0.0
    """Taken off the logit of a content word that was just used. Guidance alone would favour saying it again."""

    def __post_init__(self) -> None:
        for name, choices in (("mode", MODES), ("score", SCORES)):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} should be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for name, least in (("beam", 1), ("candidates", 1), ("max_tokens", 1), ("no_repeat", 0)):
            object.__setattr__(self, name, checked_count(name, getattr(self, name), least))
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top_p should be above 0 and at most 1, not {self.top_p}")
        for name, (low, high) in _RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise ValueError(f"{name} should be from {low} to {high}, not {getattr(self, name)}")

    @property
    def reranks(self) -> bool:
        return self.mode in ("rerank", "both")

    @property
    def conditions(self) -> bool:
        return self.mode in ("condition", "both")


def checked_count(name: str, value: Any, least: int = 1, most: int = MOST_CANDIDATES) -> int:
    """Any whole number, NumPy's included, as Python's."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} should be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


PRESETS = {
    # Chosen by blind reading of held-out stories.
    "default": SearchSettings(
        temperature=0.6, no_repeat=4, guidance=0.5, presence_penalty=2, critic=6, likelihood=0.2, variety=25
    ),
    "paper": SearchSettings(beam=10, candidates=100, score="cosine", cohesion=30),
}


def search_settings(preset: str, changes: dict[str, Any]) -> SearchSettings:
    """A preset, with those `changes` that are not None."""
    if preset not in PRESETS:
        raise ValueError(f"preset should be one of {', '.join(PRESETS)}, not {preset!r}")
    names = [field.name for field in fields(SearchSettings)]
    if unknown := changes.keys() - names:
        raise TypeError(f"unknown setting {min(unknown)!r}; choose from {', '.join(names)}")
    return replace(PRESETS[preset], **{name: value for name, value in changes.items() if value is not None})
