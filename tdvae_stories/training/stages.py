"""Start a run from an earlier one's model: its settings are the base, and its weights stay where they still fit."""

import warnings
from dataclasses import asdict, replace
from typing import Any

from tdvae_stories.models import stack_folder
from tdvae_stories.models.backbone import Backbone, BackboneConfig
from tdvae_stories.models.config import PARTS, ModelConfig, ScoringConfig
from tdvae_stories.models.critic.head import CriticConfig
from tdvae_stories.storage.base_models import portable_name
from tdvae_stories.storage.settings import flatten, settings_from
from tdvae_stories.story_model import StoryModel
from tdvae_stories.training.config import Config

# These say how a part trains or runs. They change neither the shape of its weights nor their meaning.
_RECIPE = {
    *("dropout", "activation_checkpointing", "precision", "hints", "neighbour_weights", "directed", "trains_encoder"),
    *("contrastive_weight", "variational_weight", "pairs_per_sentence", "attention_window", "predicted_share"),
    *("planner_dropout", "shortcut_dropout", "skips_states", "scales_logits"),
    *("options", "revision", "source_revision"),
}


def trained_parts(config: Config) -> list[str]:
    absent = {"backbone": config.backbone.tuning == "frozen", "memory": not config.memory.enabled}
    return [part for part in (*PARTS, "critic") if part in config.training.parts and not absent.get(part)]


def starting_model(config: Config) -> tuple[StoryModel, Config]:
    """The model to train, and settings that describe it without reference to `training.start_from`."""
    kept: list[str] = []
    if config.training.start_from is None:
        model = StoryModel(config)
    else:
        saved = stack_folder.load(StoryModel, config.training.start_from, trusted=config.outside_classes)
        if (
            seed := saved.config.provenance.split_seed
        ) != config.data.split_seed and "data.split_seed" not in config.overridden:
            raise ValueError(f"{config.training.start_from} held other stories out: pass data.split_seed={seed}")
        model, kept = _continued(saved, replace(config, **vars(_over(saved.config, config))))
    model.config.provenance.split_seed = config.data.split_seed
    if model.memory is not None and "memory" not in kept:
        model.memory.imitate(model.backbone.lm.eval(), model.backbone.tokenizer.eos_token_id)
    if model.critic is not None and "critic" not in kept:
        if config.training.parts != ["critic"]:
            raise ValueError("the critic trains alone, over a finished model: use `tdvae-stories train-critic`")
        from tdvae_stories.training.critic.word_classes import classify_vocabulary  # it needs the `critic` extra

        model.critic.word_classes.copy_(classify_vocabulary(model.backbone.tokenizer, len(model.critic.word_classes)))
    return model, replace(config, **vars(model.config), training=replace(config.training, start_from=None))


def _over(saved: ModelConfig, config: Config) -> ModelConfig:
    """The saved settings, with those that the user gave on top."""
    defaults, merged = asdict(ModelConfig()), asdict(saved)
    for section, values in asdict(ModelConfig.of(config)).items():
        given = {
            name: value
            for name, value in values.items()
            if value != defaults[section][name] or f"{section}.{name}" in config.overridden
        }
        base = merged[section]
        if given.get("kind", base.get("kind")) != base.get("kind"):
            base = defaults[section]
        for name, revision in (("name", "revision"), ("source", "source_revision")):
            if name in given and portable_name(given[name] or "-") != base[name]:
                base = base | {revision: None}
        merged[section] = base | given
    return settings_from(ModelConfig, merged)


def _continued(saved: StoryModel, config: Config) -> tuple[StoryModel, list[str]]:
    """The new model, and the parts whose weights it took from `saved`."""
    source, trained = config.training.start_from, trained_parts(config)
    if saved.critic and config.critic.enabled and {"backbone", "encoder", "planner"} & set(trained):
        warnings.warn(f"the critic of {source} is dropped; `tdvae-stories train-critic` makes a new one", stacklevel=2)
        config = replace(config, critic=CriticConfig())
    model, kept = StoryModel(config, _continued_backbone(saved.backbone, config.backbone, source)), []
    for part in (*PARTS[1:], "critic"):
        if (layer := getattr(model, part)) is None:
            continue
        if _meaning(config, part) == _meaning(saved.config, part) and _shapes(layer) == _shapes(getattr(saved, part)):
            layer.load_state_dict(getattr(saved, part).state_dict())
            kept.append(part)
        elif part not in trained:
            raise ValueError(f"the {part} of {source} does not fit the new settings; add it to training.parts")
        elif getattr(saved, part) is not None:
            warnings.warn(f"the {part} starts afresh: its settings, or those below, differ from {source}", stacklevel=2)
    changes_scores = {"encoder", "planner"} & set(trained) or (
        "backbone" in trained and (model.reads_tuned_states or saved.critic)
    )
    if changes_scores and model.config.scoring.percentiles:
        warnings.warn(f"the percentiles of {source} are dropped; `tdvae-stories calibrate` sets new ones", stacklevel=2)
        model.config.scoring = replace(model.config.scoring, percentiles=None, calibration=ScoringConfig().calibration)
    return model, kept


def _continued_backbone(saved: Backbone, config: BackboneConfig, source: str | None) -> Backbone:
    if config == saved.config:
        return saved
    was = saved.config
    if was.tuning == "frozen":
        return Backbone(config)
    if _tuned_weights(config) != _tuned_weights(was):
        raise ValueError(f"{source} has a tuned backbone, which these backbone settings would throw away")
    if was.tuning == "full":
        return Backbone(config, saved.lm, saved.tokenizer)
    backbone = Backbone(config)
    backbone.load_state_dict({name: value for name, value in saved.state_dict().items() if ".lora_" in name}, False)
    return backbone


def _tuned_weights(config: BackboneConfig) -> list[Any]:
    return [
        portable_name(config.name),
        config.tuning,
        *[config.lora_rank, config.lora_skips] * (config.tuning == "lora"),
    ]


def _meaning(config: ModelConfig, part: str) -> list[Any]:
    """The settings that a part's weights depend on: its own, and those of what it reads."""
    settings = {
        key: value for key, value in flatten(asdict(getattr(config, part))) if key.partition(".")[0] not in _RECIPE
    }
    gpt2 = portable_name(config.backbone.name)
    if part != "encoder":
        return [settings, _meaning(config, "encoder"), gpt2 if part != "planner" else None]
    if config.encoder.source:
        return [settings | {"source": portable_name(config.encoder.source)}]
    return [settings, gpt2, config.backbone.layer]


def _shapes(layer: Any) -> dict[str, Any]:
    return {name: tensor.shape for name, tensor in layer.state_dict().items()}
