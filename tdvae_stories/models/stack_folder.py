"""What a stack keeps in its model folder."""

from collections.abc import Collection
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeVar

import torch
from tokenizers import Tokenizer
from torch import Tensor

from tdvae_stories.models.backbone import Backbone, BackboneConfig
from tdvae_stories.models.config import ModelConfig
from tdvae_stories.models.stack import Stack
from tdvae_stories.storage.base_models import portable_name
from tdvae_stories.storage.model_folder import BUNDLED, FolderFormat, read_weights, weights_file
from tdvae_stories.storage.settings import settings_from
from tdvae_stories.storage.versions import STORY_MODEL

FORMAT = FolderFormat("tdvae_stories", STORY_MODEL, "a story model", ("tdvae", "tdvae-small", "lstm", "transformer"))
_CARD = """---
library_name: tdvae_stories
base_model: {name}
---

# A story planner

A `{kind}` planner over sentence vectors, with `{name}` ({tuning}) as its writer. Its settings are in `config.json`.

    from tdvae_stories import StoryModel
    model = StoryModel.from_pretrained("path/to/this/folder")

Before you share it, add here what it was trained on and how it scores. Saving again keeps this card.
"""

Model = TypeVar("Model", bound=Stack)


def save(model: Stack, folder: Path, half: bool = False, shares: str | None = None) -> None:
    """A bundled model `shares` the backbone and the encoder of another, and does not store them again."""
    backbone, settings, weights = model.config.backbone, asdict(model.config), model.stored_weights()
    if shares:
        settings["shares"] = shares
        for name, shared in _shared_weights(shares).items():
            if not torch.equal(weights.pop(name).half(), shared.half()):
                raise ValueError(f"{name} is not that of {shares}, and so cannot be shared")
    files = weights_file(weights, half)
    if backbone.tuning == "full":
        tokenizer = model.backbone.tokenizer
        settings["gpt2"] = {"config": model.backbone.lm.config.to_diff_dict(), "end_token": tokenizer.eos_token}
        files["tokenizer.json"] = tokenizer.backend_tokenizer.to_str().encode()
    else:
        settings["backbone"]["name"] = portable_name(backbone.name)
    if source := model.config.encoder.source:
        settings["encoder"]["source"] = portable_name(source)
    card = _CARD.format(kind=model.config.planner.kind, name=backbone.name, tuning=backbone.tuning)
    FORMAT.save(folder, settings, files, card)


def load(
    model_class: type[Model], source: str | Path, trusted: bool | Collection[str], revision: str | None = None
) -> Model:
    """`trusted` is whether the folder may import classes from outside the package, or the names of those it may."""
    with FORMAT.opened(source, revision) as (manifest, files):
        config = settings_from(ModelConfig, {section.name: manifest[section.name] for section in fields(ModelConfig)})
        check_trusted(config, trusted)
        weights = _shared_weights(manifest.get("shares")) | read_weights(files["weights"])
        is_whole = config.backbone.tuning == "full"
        backbone = _stored_backbone(config.backbone, manifest["gpt2"], files["tokenizer"]) if is_whole else None
        model = model_class(config, backbone)
        model.load_stored_weights(weights)
    return model.eval()


def check_trusted(config: ModelConfig, trusted: bool | Collection[str]) -> None:
    if trusted is not True and (strangers := config.outside_classes - set(trusted or ())):
        raise ValueError(
            f"it would import {min(strangers)}; allow that with trust_planner_code=True or --trust-planner-code, "
            "or in training by naming that class in your own settings"
        )


def _shared_weights(bundled: str | None) -> dict[str, Tensor]:
    if bundled is None:
        return {}
    with FORMAT.opened(BUNDLED / Path(bundled).name, None) as (_, files):
        weights = read_weights(files["weights"])
    return {name: tensor for name, tensor in weights.items() if name.startswith(("backbone.", "encoder."))}


def _stored_backbone(config: BackboneConfig, gpt2: dict[str, Any], tokenizer_file: Path) -> Backbone:
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    text = tokenizer_file.read_text(encoding="utf-8")
    try:
        backend = Tokenizer.from_str(text)
    except Exception as error:  # tokenizers raises no narrower type
        raise ValueError(f"{tokenizer_file.name} is damaged ({error})") from error
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=gpt2["end_token"])
    return Backbone(config, GPT2LMHeadModel(GPT2Config(**gpt2["config"])), tokenizer)
