"""The settings of a planner's training. The layers' own stand beside the layers, in `models/`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tdvae_stories.models.config import PARTS, ModelConfig
from tdvae_stories.storage.settings import check_values, flatten, merge_layers, read_layers
from tdvae_stories.storage.versions import SETTINGS

RUN_CHOICES = {"training.optimizer": ("adamw", "sgd"), "training.schedule": ("linear", "plateau")}
_LEAST = {"data.block_sentences": 2, "data.text_tokens": 2}


@dataclass
class DataConfig:
    format: str | None = None
    """As in `read_stories`, for every corpus."""
    encoding: str = "utf-8"
    weights: list[float] | None = None
    """Each corpus's share of the batches. null is in proportion to size."""
    max_stories: int | None = None
    """Read only this many from the start of each corpus."""
    sampled_share: list[float] | None = None
    """Train on only this share of each corpus, drawn from all over it. null is all of each."""
    exclude: list[str] = field(default_factory=list)
    """Corpora to report on later: stories that share a prompt or long sentences with theirs are left out."""
    pairs: list[str] = field(default_factory=list)
    """SNLI-style JSON Lines or ATOMIC's CSV, for the encoder's sentence-pair task."""
    forgers: list[str] = field(default_factory=lambda: ["openai-community/gpt2"])
    """Causal models whose samples the critic learns to spot, beside those of the model's own GPT-2."""
    split_seed: int = 0
    """Seeds the 80/10/10 split, apart from `seed` so that all runs hold out the same stories."""
    block_sentences: int = 100
    """Longer stories are cut into blocks of at most this many sentences."""
    story_batch: int = 4
    """Blocks in a story batch. A corpus of shorter stories gets more, for the same number of sentences."""
    text_tokens: int = 1024
    """The longest window in a language-model or memory batch."""
    text_batch: int = 2
    """Windows in such a batch."""
    pair_batch: int = 64
    cache_dir: str = "~/.cache/tdvae_stories"
    cache_features: bool = True
    """Compute a frozen backbone's states, or a frozen encoder's vectors, once, and keep them on disk."""


@dataclass
class RunConfig:
    """What every kind of training has."""

    optimizer: str = "adamw"
    """adamw, or sgd with Nesterov momentum."""
    learning_rate: float = 1e-3
    momentum: float = 0.9
    weight_decay: float = 0.01
    clip_norm: float = 5.0
    schedule: str = "linear"
    """linear falls to zero over the run. plateau halves the rate after each epoch without gain."""
    warmup_steps: int = 50
    patience: int | None = None
    """Stop after this many epochs in a row without gain."""
    batches_per_epoch: int | None = None
    """Of all kinds, on each device. null is one pass over the stories."""
    validation_batches: int = 50
    """Of each kind, over all devices."""
    checkpoint_steps: int = 500
    """`tdvae-stories train` saves a checkpoint after this many optimiser steps, and after each epoch."""


@dataclass
class TrainingConfig(RunConfig):
    parts: list[str] = field(default_factory=lambda: list(PARTS))
    """What trains. A frozen backbone and a memory that is not enabled are passed over. `[critic]` trains that alone."""
    start_from: str | None = None
    """A saved model. Its settings are the base for yours, and its weights stay wherever they still fit."""
    backbone_learning_rate: float | None = 5e-5
    """null is `learning_rate`."""
    clips_planner_apart: bool = False
    """Apply `clip_norm` to the planner on its own. Under SGD, it and the encoder can else stall each other."""


@dataclass
class Config(ModelConfig):
    data: DataConfig = field(default_factory=DataConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    trainer: dict[str, Any] = field(default_factory=lambda: {"max_epochs": 3})
    """Arguments that `tdvae-stories train` passes to Lightning's `Trainer`."""
    seed: int = 0
    format_version: int = SETTINGS.version
    overridden: list[str] = field(default_factory=list, compare=False)
    """The model's settings that were given by name. `load_config` fills it in, so that a value that happens to be the
    default still overrides that of `training.start_from`."""

    def check(self) -> None:
        super().check()
        check_values(
            self, {"training.parts": (*PARTS, "critic"), **RUN_CHOICES}, _LEAST, sections=("data", "training", "seed")
        )
        if "critic" in self.training.parts and (self.training.parts != ["critic"] or not self.critic.enabled):
            raise ValueError("the critic trains alone, over a finished model: use `tdvae-stories train-critic`")


def load_config(path: str | Path | None = None, overrides: Sequence[str] = ()) -> Config:
    """The defaults, then the YAML file if one is given, then overrides such as `planner.kind=lstm`."""
    layers = read_layers(path, overrides)
    config = merge_layers(Config, layers)
    named = {key for layer in layers for key in layer.get("overridden", dict(flatten(layer)))}
    config.overridden = sorted(key for key in named if key.startswith((*PARTS, "scoring", "critic", "data.split_seed")))
    return config
