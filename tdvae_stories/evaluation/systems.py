"""The rows of the generation table."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from omegaconf import OmegaConf

from tdvae_stories.evaluation.generation import System
from tdvae_stories.generation.settings import search_settings
from tdvae_stories.scoring import RULES_VERSION
from tdvae_stories.story_model import StoryModel

_SYSTEMS: dict[str, tuple[str, dict[str, Any]]] = {
    "sample": ("Plain sampling", {"mode": "sample"}),
    "gold": ("Gold text", {}),
    "lstm": ("LSTM reranking", {"mode": "rerank"}),
    "paper-score": ("Reranking, paper's score", {"mode": "rerank", "score": "cosine"}),
    "rerank": ("Reranking", {"mode": "rerank"}),
    "condition": ("Conditioning", {"mode": "condition"}),
    "both": ("Conditioning and reranking", {"mode": "both"}),
}


class ModelSystem:
    def __init__(self, model: StoryModel, **changes: Any) -> None:
        settings = search_settings("default", changes)
        parts = ["backbone"] + ["encoder", "planner"] * (settings.mode != "sample") + ["memory"] * settings.conditions
        self.fingerprint = f"{model.fingerprint(parts)} {settings} {RULES_VERSION}"
        self._model, self._settings = model, asdict(settings)

    def __call__(self, stories: list[list[str]], count: int, seeds: list[int]) -> list[list[str]]:
        return [result.sentences for result in self._model.generate_many(stories, count, seeds, **self._settings)]


def standard_systems(names: Sequence[str], model: StoryModel) -> dict[str, System | None]:
    """A name may change settings, as in `both:plan_strength=0.5:beam=2`."""
    systems: dict[str, System | None] = {}
    for name, *changes in (name.split(":") for name in names):
        if name not in _SYSTEMS:
            raise ValueError(f"unknown system {name!r}; choose from {', '.join(_SYSTEMS)}")
        title, settings = _SYSTEMS[name]
        planner = StoryModel.from_pretrained("lstm").to(model.device) if name == "lstm" else model
        try:
            system = ModelSystem(planner, **settings | {str(k): v for k, v in OmegaConf.from_dotlist(changes).items()})
        except TypeError as error:
            raise ValueError(f"bad setting for the system {name!r}: {error}") from None
        systems[", ".join([title, *changes])] = None if name == "gold" else system
    return systems
