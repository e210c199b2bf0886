"""Start a run from an earlier one's model: its settings are the base, and its weights stay where they still fit."""

import hashlib
import warnings
from dataclasses import asdict, replace
from typing import Any

from tdvae_stories.lm.architectures import Shape
from tdvae_stories.lm.backbone import BackboneConfig, WholeModel
from tdvae_stories.models.config import PARTS, ModelConfig, ScoringConfig, Stage
from tdvae_stories.models.critic.head import CriticConfig
from tdvae_stories.models.encoders.base import Encoder
from tdvae_stories.storage.hub import portable_name
from tdvae_stories.storage.settings import flatten
from tdvae_stories.story_model import StoryModel
from tdvae_stories.training.config import Config

# These say how a part trains or runs. They change neither the shape of its weights nor their meaning.
_RECIPE = {
    *("dropout", "activation_checkpointing", "precision", "hints", "neighbour_weights", "directed", "trains_encoder"),
    *("contrastive_weight", "variational_weight", "pairs_per_sentence", "attention_window", "predicted_share"),
    *(
        "planner_dropout",
        "shortcut_dropout",
        "skips_states",
        "scales_logits",
        "keyword_hints",
        "noisy_share",
        "trains_packed",
    ),
    *("options", "revision", "source_revision"),
}
_RECORDED = ("seed", "optimizer", "learning_rate", "schedule", "story_batch", "block_sentences", "sampled_share")


def starting_model(config: Config, whole: WholeModel | None = None) -> tuple[StoryModel, Config]:
    """Build the model to train, and settings that describe it without reference to `training.start_from`."""
    kept: list[str] = []
    if (source := config.training.start_from) is None:
        model = StoryModel(config, whole=whole)
    else:
        saved = StoryModel.load(source, trusted=config.outside_classes)
        seed = saved.config.provenance.split_seed
        if seed != config.data.split_seed and "data.split_seed" not in config.overridden:
            raise ValueError(f"{source} held other stories out: pass data.split_seed={seed}")
        model, kept = _continued(saved, replace(config, **vars(_overridden(saved.config, config))))
    Shape.of(model.backbone.architecture)  # an encoder that reads another model has not looked at it
    settings = model.config
    settings.provenance.split_seed = config.data.split_seed
    # A checkpoint may be opened from another folder.
    settings.backbone.name = portable_name(settings.backbone.name)
    settings.encoder.source = settings.encoder.source and portable_name(settings.encoder.source)
    if model.memory is not None and "memory" not in kept:
        model.memory.initialise(model.backbone.lm.eval(), model.backbone.start)
    if model.critic is not None and "critic" not in kept and config.training.parts != ["critic"] and source:
        raise ValueError("the critic trains alone, over a finished model: use `tdvae-stories train-critic`")
    if source or not settings.provenance.stages:  # else a checkpoint's settings describe this very run
        _open_stage(model, config, kept)
    return model, replace(config, **vars(settings), training=replace(config.training, start_from=None))


def _open_stage(model: StoryModel, config: Config, kept: list[str]) -> None:
    provenance = model.config.provenance
    trained = replace(config, **vars(model.config)).trained_parts
    settings = asdict(config.data) | asdict(config.training) | {"seed": config.seed}
    provenance.stages.append(Stage(trained, {name: settings[name] for name in _RECORDED}))
    provenance.untrained = {
        part: provenance.untrained[part] if part in kept else _weights_hash(getattr(model, part))
        for part in ("encoder", "planner")
        if part not in trained and (part not in kept or part in provenance.untrained)
    }


def _weights_hash(layer: Any) -> str:
    """Hash the weights as 16 bits hold them, so that saving with `half` does not change the hash."""
    weights = layer.stored_weights() if isinstance(layer, Encoder) else layer.state_dict()
    return hashlib.sha256(b"".join(tensor.half().cpu().numpy().tobytes() for tensor in weights.values())).hexdigest()[
        :16
    ]


def _overridden(saved: ModelConfig, config: Config) -> ModelConfig:
    """Return the saved settings, overridden by those that the user gave."""
    defaults = asdict(ModelConfig())
    merged = asdict(saved)
    for section, values in asdict(config.model_sections()).items():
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
    return ModelConfig.validated(merged)


def _continued(saved: StoryModel, config: Config) -> tuple[StoryModel, list[str]]:
    """Return the new model, and the parts whose weights it took from `saved`."""
    source = config.training.start_from
    trained = config.trained_parts
    if saved.critic and config.critic.enabled and {"backbone", "encoder", "planner"} & set(trained):
        warnings.warn(f"the critic of {source} is dropped; `tdvae-stories train-critic` makes a new one", stacklevel=2)
        config = replace(config, critic=CriticConfig())
    model = _with_saved_backbone(saved, config)
    kept = []
    for part in (*PARTS[1:], "critic"):
        if (layer := getattr(model, part)) is None:
            continue
        earlier = getattr(saved, part)
        if (
            part in trained
            and earlier is not None
            and saved.config.provenance.untrained.get(part) == _weights_hash(earlier)
        ):
            continue  # it starts from this run's seed
        has_same_settings = _weight_settings(config, part) == _weight_settings(saved.config, part)
        if has_same_settings and _shapes(layer) == _shapes(earlier):
            layer.load_state_dict(earlier.state_dict())
            kept.append(part)
        elif part not in trained:
            raise ValueError(f"the {part} of {source} does not fit the new settings; add it to training.parts")
        elif earlier is not None:
            warnings.warn(f"the {part} starts afresh: its settings, or those below, differ from {source}", stacklevel=2)
    changes_scores = {"encoder", "planner"} & set(trained) or (
        "backbone" in trained and (model.reads_tuned_states or saved.critic)
    )
    if changes_scores and model.config.scoring.percentiles:
        warnings.warn(f"the percentiles of {source} are dropped; `tdvae-stories calibrate` sets new ones", stacklevel=2)
        model.config.scoring = replace(model.config.scoring, percentiles=None, calibration=ScoringConfig().calibration)
    return model, kept


def _with_saved_backbone(saved: StoryModel, config: Config) -> StoryModel:
    was = saved.config.backbone
    if was.tuning == "frozen":
        return StoryModel(config)
    if _tuned_weights(config.backbone) != _tuned_weights(was):
        raise ValueError(f"{config.training.start_from} has a tuned backbone, which these settings would throw away")
    model = StoryModel(config, whole=saved.whole_model())
    model.backbone.load_state_dict(saved.backbone.stored_weights(), strict=False)
    return model


def _tuned_weights(config: BackboneConfig) -> list[Any]:
    adapters = [config.lora_rank, config.lora_skips] if config.tuning == "lora" else []
    return [portable_name(config.name), config.tuning, *adapters]


def _weight_settings(config: ModelConfig, part: str) -> list[Any]:
    """Return the settings that a part's weights depend on: its own, and those of what it reads."""
    settings = {
        key: value for key, value in flatten(asdict(getattr(config, part))) if key.partition(".")[0] not in _RECIPE
    }
    backbone = portable_name(config.backbone.name)
    if part != "encoder":
        return [settings, _weight_settings(config, "encoder"), backbone if part != "planner" else None]
    if config.encoder.source:
        return [settings | {"source": portable_name(config.encoder.source)}]
    return [settings, backbone, config.backbone.layer]


def _shapes(layer: Any) -> dict[str, Any]:
    return {name: tensor.shape for name, tensor in layer.state_dict().items()}
