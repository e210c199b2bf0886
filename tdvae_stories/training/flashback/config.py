"""The settings of training the flashback model and the temporal labeller."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tdvae_stories.flashback.bart import PlanAndWriteConfig
from tdvae_stories.flashback.temporal.labeller import LabellerConfig
from tdvae_stories.storage.settings import check_values, load_settings
from tdvae_stories.storage.versions import SETTINGS
from tdvae_stories.training.config import RUN_CHOICES, RunConfig

PARTS = ("storyline", "story")
_CHOICES = {
    "model.tuning": ("lora", "full"),
    "training.parts": PARTS,
    "training.storylines": ("gold", "predicted", "mixture"),
    "training.reward": ("none", "reinforce", "weighted"),
    "training.baseline": ("none", "greedy"),
    **RUN_CHOICES,
}


@dataclass
class StorylineDataConfig:
    batch_size: int = 10
    """Stories, on each device."""
    flashback_share: float | None = None
    """Draw this share of the stories from those that hold an "after". null takes them as they come."""
    max_words: int = 500
    """A longer story loses its last sentences."""
    cache_dir: str = "~/.cache/tdvae_stories"


@dataclass
class FlashbackTrainingConfig(RunConfig):
    parts: list[str] = field(default_factory=lambda: list(PARTS))
    """What trains. The storyline model alone, on spans of books, is the paper's pretraining."""
    start_from: str | None = None
    """A saved flashback model with the same `model` settings, to go on from."""
    storylines: str = "gold"
    """What the story model reads: gold (two-stage), predicted (end-to-end), or a mixture that drifts to predicted."""
    mixture_mu: float = 1000.0
    """A mixture is gold with probability mu / (mu + exp(step / mu))."""
    reward: str = "none"
    """How the story's loss trains the storyline model: none, reinforce, or weighted as in the authors' code."""
    baseline: str = "greedy"
    """What REINFORCE subtracts: none, or the reward of the greedy storyline."""
    storyline_weight: float = 1.0
    """Of the loss on gold storylines. With 0, REINFORCE alone trains the storyline model."""


@dataclass
class FlashbackConfig:
    model: PlanAndWriteConfig = field(default_factory=PlanAndWriteConfig)
    data: StorylineDataConfig = field(default_factory=StorylineDataConfig)
    training: FlashbackTrainingConfig = field(default_factory=FlashbackTrainingConfig)
    trainer: dict[str, Any] = field(default_factory=lambda: {"max_epochs": 1})
    """Arguments that the command passes to Lightning's `Trainer`."""
    seed: int = 0
    format_version: int = SETTINGS.version

    def check(self) -> None:
        check_values(self, _CHOICES, {})
        if not self.training.parts:
            raise ValueError("nothing to train: training.parts is empty")
        if self.training.reward != "none" and "storyline" not in self.training.parts:
            raise ValueError(f"training.reward={self.training.reward} needs the storyline model in training.parts")


@dataclass
class PairDataConfig:
    batch_size: int = 16
    """Passages, each with all its pairs."""
    story_share: float | None = 0.5
    """Draw this share of the passages from stories, and the rest from news. null takes them as they come."""
    story_label_weights: list[float] = field(default_factory=lambda: [1.0, 2.0, 2.0])
    """Of before, after and vague in people's labels of stories, where the last two are rare."""
    corpora: list[str] = field(default_factory=list)
    """Stories, of which the pairs that a rule can order by their tenses are added."""
    max_stories: int | None = None
    """Read only this many from the start of each."""


@dataclass
class LabellerRunConfig:
    model: LabellerConfig = field(default_factory=LabellerConfig)
    data: PairDataConfig = field(default_factory=PairDataConfig)
    training: RunConfig = field(default_factory=RunConfig)
    trainer: dict[str, Any] = field(default_factory=lambda: {"max_epochs": 2})
    seed: int = 0
    format_version: int = SETTINGS.version

    def check(self) -> None:
        check_values(self, RUN_CHOICES, {})
        if len(self.data.story_label_weights) != 3:
            raise ValueError("data.story_label_weights should be three numbers: for before, after and vague")


def load_flashback_config(path: str | Path | None = None, overrides: Sequence[str] = ()) -> FlashbackConfig:
    """The defaults, then the YAML file if one is given, then overrides such as `training.reward=reinforce`."""
    return load_settings(FlashbackConfig, path, overrides)
