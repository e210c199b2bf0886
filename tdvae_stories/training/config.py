"""The settings of a planner's training. Each layer's own settings are defined beside that layer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tdvae_stories.models.config import PARTS, ModelConfig
from tdvae_stories.storage.settings import Settings, flatten, read_layers
from tdvae_stories.storage.versions import SETTINGS


@dataclass
class DataConfig(Settings):
    format: str | None = None
    """The format of every corpus, as in `read_stories`."""
    encoding: str = "utf-8"
    """The encoding of text files."""
    weights: list[NonNegativeFloat] | None = None
    """Each corpus's share of the batches. null is in proportion to size."""
    max_stories: PositiveInt | None = None
    """Read only this many stories from the start of each corpus."""
    sampled_share: list[Annotated[float, Field(gt=0, le=1)]] | None = None
    """Train on only this share of each corpus, drawn from all over it. null is all of each."""
    exclude: list[str] = field(default_factory=list)
    """Corpora to report on later: stories that share a prompt or a passage with theirs are left out."""
    pairs: list[str] = field(default_factory=list)
    """SNLI-style JSON Lines or ATOMIC's CSV, for the encoder's sentence-pair task."""
    forgers: list[str] = field(default_factory=lambda: ["openai-community/gpt2"])
    """Causal models whose samples the critic learns to spot, beside those of the backbone."""
    split_seed: NonNegativeInt = 0
    """The seed of the 80/10/10 split. It is apart from `seed`, so that all runs hold out the same stories."""
    block_sentences: Annotated[int, Field(ge=2)] = 100
    """Longer stories are cut into blocks of at most this many sentences."""
    story_batch: PositiveInt = 4
    """The number of blocks in a story batch. A corpus of shorter stories gets more, for as many sentences."""
    text_tokens: Annotated[int, Field(ge=2)] = 1024
    """The maximum number of tokens in a window of a language-model or memory batch."""
    text_batch: PositiveInt = 2
    """The number of windows in a language-model or memory batch."""
    pair_batch: PositiveInt = 64
    """The number of pairs in a batch of the sentence-pair task."""
    cache_dir: str = "~/.cache/tdvae_stories"
    """Where prepared corpora and features are kept."""
    cache_features: bool = True
    """Compute a frozen backbone's states, or a frozen encoder's vectors, once, and keep them on disk."""


@dataclass
class RunConfig(Settings):
    """The settings that every kind of training has."""

    optimizer: Literal["adamw", "sgd"] = "adamw"
    """The optimiser. sgd has Nesterov momentum."""
    learning_rate: PositiveFloat = 1e-3
    """The learning rate at the end of the warm-up."""
    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.9
    """SGD's momentum, or Adam's first beta."""
    weight_decay: NonNegativeFloat = 0.01
    """The optimiser's weight decay."""
    clip_norm: PositiveFloat = 5.0
    """The gradient is scaled down to at most this norm."""
    schedule: Literal["linear", "plateau"] = "linear"
    """linear falls to zero over the run. plateau halves the rate after each epoch without gain."""
    warmup_steps: NonNegativeInt = 50
    """The learning rate rises over this many steps, or over a tenth of the run if that is less."""
    patience: PositiveInt | None = None
    """Stop after this many epochs in a row without gain."""
    batches_per_epoch: PositiveInt | None = None
    """The number of batches in an epoch, over all tasks and all devices. null is one pass over the stories."""
    validation_batches: NonNegativeInt = 50
    """The number of validation batches of each task, over all devices."""
    checkpoint_steps: PositiveInt = 500
    """The command saves a checkpoint after this many optimiser steps, and after each epoch."""


@dataclass
class TrainingConfig(RunConfig):
    parts: list[Literal["backbone", "encoder", "planner", "memory", "critic"]] = field(
        default_factory=lambda: ["backbone", "encoder", "planner", "memory"]
    )
    """What trains. A frozen backbone and a memory that is not enabled are passed over. The critic trains alone."""
    tasks: list[str] | None = None
    """What it trains on, in turns: story, language_model, memory, decoding, pairs, or `package.module:Class` for a
    `Task` of your own. `default`, like null, stands for the built-in ones that `parts` need."""
    task_options: dict[str, Any] = field(default_factory=dict)
    """Settings for tasks of your own."""
    start_from: str | None = None
    """A saved model. Its settings are the base for yours, and its weights stay wherever they still fit."""
    backbone_learning_rate: PositiveFloat | None = 5e-5
    """The language model's own learning rate. null is `learning_rate`."""
    clips_planner_apart: bool = False
    """Apply `clip_norm` to the planner on its own. Under SGD, it and the encoder can otherwise stall each other."""


@dataclass
class Config(ModelConfig):
    data: DataConfig = field(default_factory=DataConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    trainer: dict[str, Any] = field(default_factory=lambda: {"max_epochs": 3})
    """Arguments that the command passes to Lightning's `Trainer`."""
    seed: NonNegativeInt = 0
    """The seed of the initial weights, the order of the batches, and dropout."""
    format_version: int = SETTINGS.version
    overridden: list[str] = field(default_factory=list, compare=False)
    """The model's settings that were given by name. `load_config` fills it in, so that a value that happens to be the
    default still overrides that of `training.start_from`."""

    @property
    def outside_classes(self) -> set[str]:
        return super().outside_classes | {task for task in self.training.tasks or () if ":" in task}

    @property
    def trained_parts(self) -> list[str]:
        """The parts that `training.parts` names and the model has to train."""
        is_absent = {"backbone": self.backbone.tuning == "frozen", "memory": not self.memory.enabled}
        return [part for part in self.training.parts if not is_absent.get(part)]

    def check(self) -> None:
        super().check()
        if "critic" in self.training.parts and (
            self.training.parts != ["critic"] or not self.critic.enabled or self.training.tasks
        ):
            raise ValueError("the critic trains alone, over a finished model: use `tdvae-stories train-critic`")


def load_config(path: str | Path | None = None, overrides: Sequence[str] = ()) -> Config:
    """Merge the defaults, a YAML file or a shipped config such as `paper/tdvae`, and overrides such as `seed=1`."""
    layers = read_layers(path, overrides)
    config = Config.merged(layers)
    named = {key for layer in layers for key in layer.get("overridden", dict(flatten(layer)))}
    config.overridden = sorted(key for key in named if key.startswith((*PARTS, "scoring", "critic", "data.split_seed")))
    return config
