"""The settings of training the flashback model and the temporal labeller."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tdvae_stories.lm.precision import Precision
from tdvae_stories.storage.settings import Settings, Share, read_layers
from tdvae_stories.storage.versions import SETTINGS
from tdvae_stories.storylines.bart import PlanAndWriteConfig
from tdvae_stories.storylines.temporal.labeller import LabellerConfig
from tdvae_stories.training.config import RunConfig


@dataclass
class StorylineDataConfig(Settings):
    batch_size: PositiveInt = 10
    """The number of stories in a batch, on each device."""
    flashback_share: Share | None = None
    """Draw this share of the stories from those that hold an "after". null takes them as they come."""
    max_words: PositiveInt = 500
    """A longer story loses its last sentences."""
    cache_dir: str = "~/.cache/tdvae_stories"


@dataclass
class FlashbackTrainingConfig(RunConfig):
    parts: list[Literal["storyline", "story"]] = field(default_factory=lambda: ["storyline", "story"])
    """What trains. The storyline model alone, on spans of books, is the paper's pretraining."""
    start_from: str | None = None
    """A saved flashback model with the same `model` settings, to go on from."""
    storylines: Literal["gold", "predicted", "mixture"] = "gold"
    """What the story model reads: gold (two-stage), predicted (end-to-end), or a mixture that drifts to predicted."""
    mixture_mu: PositiveFloat = 1000.0
    """A mixture is gold with probability mu / (mu + exp(step / mu))."""
    reward: Literal["none", "reinforce", "weighted"] = "none"
    """How the story's loss trains the storyline model: none, reinforce, or weighted as in the authors' code."""
    baseline: Literal["none", "greedy"] = "greedy"
    """What REINFORCE subtracts: none, or the reward of the greedy storyline."""
    storyline_weight: NonNegativeFloat = 1.0
    """The weight of the loss on gold storylines. With 0, REINFORCE alone trains the storyline model."""
    precision: Precision = "float32"
    """With LoRA on a CPU, the dtype of the frozen linear layers. int8 is faster, and has no dropout."""


@dataclass
class FlashbackConfig(Settings):
    model: PlanAndWriteConfig = field(default_factory=PlanAndWriteConfig)
    data: StorylineDataConfig = field(default_factory=StorylineDataConfig)
    training: FlashbackTrainingConfig = field(default_factory=FlashbackTrainingConfig)
    trainer: dict[str, Any] = field(default_factory=lambda: {"max_epochs": 1})
    """Arguments that the command passes to Lightning's `Trainer`."""
    seed: NonNegativeInt = 0
    format_version: int = SETTINGS.version

    def check(self) -> None:
        if not self.training.parts:
            raise ValueError("nothing to train: training.parts is empty")
        if self.training.precision != "float32" and self.model.tuning == "full":
            raise ValueError("training.precision is for frozen layers, so it needs model.tuning=lora")
        if self.training.reward != "none" and "storyline" not in self.training.parts:
            raise ValueError(f"training.reward={self.training.reward} needs the storyline model in training.parts")


@dataclass
class PairDataConfig(Settings):
    batch_size: PositiveInt = 16
    """The number of passages in a batch, each with all its pairs."""
    story_share: Share | None = 0.5
    """Draw this share of the passages from stories, and the rest from news. null takes them as they come."""
    story_label_weights: Annotated[list[NonNegativeFloat], Field(min_length=3, max_length=3)] = field(
        default_factory=lambda: [1.0, 2.0, 2.0]
    )
    """The loss weights of before, after and vague in people's labels of stories, where the last two are rare."""
    corpora: list[str] = field(default_factory=list)
    """Corpora of stories. Their event pairs that a rule can order by tense are added to the data."""
    max_stories: PositiveInt | None = None
    """Read only this many stories from the start of each corpus."""


@dataclass
class LabellerRunConfig(Settings):
    model: LabellerConfig = field(default_factory=LabellerConfig)
    data: PairDataConfig = field(default_factory=PairDataConfig)
    training: RunConfig = field(default_factory=RunConfig)
    trainer: dict[str, Any] = field(default_factory=lambda: {"max_epochs": 2})
    seed: NonNegativeInt = 0
    format_version: int = SETTINGS.version


def load_flashback_config(path: str | Path | None = None, overrides: Sequence[str] = ()) -> FlashbackConfig:
    """Merge the defaults, a YAML file if one is given, and overrides such as `training.reward=reinforce`."""
    return FlashbackConfig.merged(read_layers(path, overrides))
