"""Settings: dataclasses hold the defaults, and YAML and `key=value` overrides are merged over them.

The layers' own settings stand beside the layers, in `models/`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tdvae_stories.models.planner_kinds import BUILT_IN
from tdvae_stories.models.stack import PARTS, ModelConfig

FORMAT_VERSION = 1


@dataclass
class DataConfig:
    format: str | None = None
    """As in `read_stories`, for every corpus."""
    encoding: str = "utf-8"
    weights: list[float] | None = None
    """Each corpus's share of the batches. null is in proportion to size."""
    max_stories: int | None = None
    """Read only this many from the start of each corpus."""
    exclude: list[str] = field(default_factory=list)
    """Corpora to report on later: stories that share a prompt or long sentences with theirs are left out."""
    pairs: list[str] = field(default_factory=list)
    """SNLI-style JSON Lines or ATOMIC's CSV, for the encoder's sentence-pair task."""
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
class TrainingConfig:
    parts: list[str] = field(default_factory=lambda: list(PARTS))
    """What trains. A frozen backbone and a memory that is not enabled are passed over."""
    start_from: str | None = None
    """A saved model. Parts that do not train are taken from it, settings and all. Those that do go on from its
    weights, unless you give them other settings."""
    optimizer: str = "adamw"
    """adamw, or sgd with Nesterov momentum."""
    learning_rate: float = 1e-3
    backbone_learning_rate: float | None = 5e-5
    """null is `learning_rate`."""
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
class Config(ModelConfig):
    data: DataConfig = field(default_factory=DataConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    trainer: dict[str, Any] = field(default_factory=lambda: {"max_epochs": 3})
    """Arguments that `tdvae-stories train` passes to Lightning's `Trainer`."""
    seed: int = 0
    format_version: int = FORMAT_VERSION


def load_config(path: str | Path | None = None, overrides: Sequence[str] = ()) -> Config:
    """The defaults, then the YAML file if one is given, then overrides such as `planner.kind=lstm`."""
    if malformed := [override for override in overrides if "=" not in override]:
        raise ValueError(f"an override looks like planner.kind=lstm, not {malformed[0]!r}")
    try:
        from_file = OmegaConf.load(Path(path).expanduser()) if path else OmegaConf.create()
        from_overrides = OmegaConf.from_dotlist(list(overrides))
    except (yaml.YAMLError, UnicodeError) as error:
        raise ValueError(f"the settings are not valid UTF-8 YAML: {' '.join(str(error).split())}") from None
    if not isinstance(from_file, DictConfig):
        raise ValueError(f"{path} should map settings to values")
    return config_from(from_file, from_overrides)


def config_from(*layers: Mapping[str, Any] | DictConfig) -> Config:
    for layer in layers:
        if (version := layer.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise ValueError(f"the settings have format version {version}; this release reads {FORMAT_VERSION}")
    try:
        config = cast(Config, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Config), *layers)))
    except OmegaConfBaseException as error:
        if not isinstance(error, KeyError | AttributeError):
            raise ValueError(f"bad setting {error.full_key or 'section'}: {str(error).splitlines()[0]}") from None
        close = get_close_matches(str(error.full_key), dict(flatten(asdict(Config()))), n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise ValueError(f"unknown setting {error.full_key}{hint}") from None
    _check(config)
    return config


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


_CHOICES = {
    "backbone.tuning": ("frozen", "full", "lora"),
    "training.optimizer": ("adamw", "sgd"),
    "training.schedule": ("linear", "plateau"),
    "training.parts": PARTS,
}
_LEAST = {"backbone.layer": 0, "backbone.sentence_tokens": 8, "data.block_sentences": 2, "data.text_tokens": 2}
_MAY_BE_ZERO = ("seed", "dropout", "weight", "weights", "decay", "warmup_steps", "validation_batches")


def _check(config: Config) -> None:
    for key, setting in flatten(asdict(config)):
        if key.startswith(("trainer.", "planner.options.")):
            continue
        for value in setting if isinstance(setting, list) else [setting]:
            if key in _CHOICES and value not in _CHOICES[key]:
                raise ValueError(f"{key} should be one of {', '.join(_CHOICES[key])}, not {value!r}")
            if isinstance(value, int | float) and not isinstance(value, bool):
                least = _LEAST.get(key, 0 if key.endswith(_MAY_BE_ZERO) else None)
                if not math.isfinite(value) or (value <= 0 if least is None else value < least):
                    bound = "above 0" if least is None else f"at least {least}"
                    raise ValueError(f"{key} should be {bound}, not {value}")
            if key.endswith(("dropout", "momentum")) and value >= 1:
                raise ValueError(f"{key} should be below 1, not {value}")
    if config.planner.kind not in BUILT_IN and ":" not in config.planner.kind:
        raise ValueError(f"planner.kind should be {', '.join(BUILT_IN)} or module:Class, not {config.planner.kind!r}")
    if config.encoder.width % config.encoder.heads:
        raise ValueError("encoder.width should be a multiple of encoder.heads")
    if config.planner.kind == "transformer" and config.planner.width % config.planner.heads:
        raise ValueError("planner.width should be a multiple of planner.heads")
