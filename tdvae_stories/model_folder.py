"""What a story model keeps in its folder."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
from tokenizers import Tokenizer
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

from tdvae_stories.config import Config
from tdvae_stories.folder_format import FolderFormat, portable_name, weights_file
from tdvae_stories.models.backbone import Backbone, BackboneConfig
from tdvae_stories.models.planner_kinds import BUILT_IN
from tdvae_stories.models.stack import PARTS, Stack
from tdvae_stories.settings import settings_from

_FORMAT = FolderFormat("tdvae_stories", 1, "a story model", BUILT_IN)
_CARD = """---
library_name: tdvae_stories
base_model: {name}
---

# A story planner

A `{kind}` planner over Quick-Thoughts sentence vectors and `{name}` ({tuning}). Its settings are in `config.json`.

    from tdvae_stories import StoryModel
    model = StoryModel.from_pretrained("path/to/this/folder")

Before you share it, add here what it was trained on and how it scores. Saving again keeps this card.
"""

Model = TypeVar("Model", bound=Stack)


def save(model: Stack, folder: Path, half: bool = False) -> None:
    backbone, settings, files = model.config.backbone, asdict(model.config), weights_file(model.own_weights(), half)
    if backbone.tuning == "full":
        tokenizer = model.backbone.tokenizer
        settings["gpt2"] = {"config": model.backbone.lm.config.to_diff_dict(), "end_token": tokenizer.eos_token}
        files["tokenizer.json"] = tokenizer.backend_tokenizer.to_str().encode()
    else:
        settings["backbone"]["name"] = portable_name(backbone.name)
    card = _CARD.format(kind=model.config.planner.kind, name=backbone.name, tuning=backbone.tuning)
    _FORMAT.save(folder, settings, files, card)


def load(model_class: type[Model], source: str | Path, trust_planner_code: bool) -> Model:
    with _FORMAT.opened(source) as (manifest, files):
        config = settings_from(Config, {part: manifest[part] for part in PARTS})
        if config.planner.kind not in BUILT_IN and not trust_planner_code:
            raise ValueError(f"it would import {config.planner.kind}; pass trust_planner_code=True to allow that")
        weights = safetensors.torch.load_file(files["weights"])
        is_whole = config.backbone.tuning == "full"
        backbone = _stored_backbone(config.backbone, manifest["gpt2"], files["tokenizer"]) if is_whole else None
        model = model_class(config, backbone)
        model.load_own_weights(weights)
    return model.eval()


def _stored_backbone(config: BackboneConfig, gpt2: dict[str, Any], tokenizer_file: Path) -> Backbone:
    text = tokenizer_file.read_text(encoding="utf-8")
    try:
        backend = Tokenizer.from_str(text)
    except Exception as error:  # tokenizers raises no narrower type
        raise ValueError(f"{tokenizer_file.name} is damaged ({error})") from error
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=gpt2["end_token"])
    return Backbone(config, GPT2LMHeadModel(GPT2Config(**gpt2["config"])), tokenizer)
