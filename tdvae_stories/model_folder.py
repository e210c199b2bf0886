"""The saved model: `config.json`, the files that it names, and a model card.

Those files are named by their content and `config.json` is replaced last, so at every moment of a save the folder
holds a whole model: the old one or the new.
"""

import hashlib
import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

from tdvae_stories.config import config_from
from tdvae_stories.durable import replacing
from tdvae_stories.models.backbone import Backbone, BackboneConfig
from tdvae_stories.models.planner_kinds import BUILT_IN
from tdvae_stories.models.stack import Stack

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parent / "pretrained"
_FORMAT = "tdvae_stories"
_NAMED_BY_CONTENT = re.compile(r"(weights|tokenizer)-[0-9a-f]{12}\.(safetensors|json)")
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
    manifest_path = folder / "config.json"
    if manifest_path.exists() and _FORMAT not in manifest_path.read_text(encoding="utf-8", errors="replace"):
        raise ValueError(f"{folder} holds another program's config.json; choose another folder")

    # Copies, because cuDNN makes an LSTM's weights views of one buffer, which safetensors refuses.
    weights = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in model.own_weights().items()}
    if half:
        weights = {name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in weights.items()}
    backbone = model.config.backbone
    manifest: dict[str, Any] = {"format": _FORMAT, "format_version": FORMAT_VERSION, **asdict(model.config)}
    manifest["files"] = {"weights": _store(folder, "weights", "safetensors", safetensors.torch.save(weights))}
    if backbone.tuning == "full":
        tokenizer = model.backbone.tokenizer
        manifest["gpt2"] = {"config": model.backbone.lm.config.to_diff_dict(), "end_token": tokenizer.eos_token}
        manifest["files"]["tokenizer"] = _store(
            folder, "tokenizer", "json", tokenizer.backend_tokenizer.to_str().encode()
        )
    elif Path(backbone.name).is_dir():
        manifest["backbone"]["name"] = str(Path(backbone.name).resolve())

    if not (folder / "README.md").exists():
        card = _CARD.format(kind=model.config.planner.kind, name=backbone.name, tuning=backbone.tuning)
        _write(folder / "README.md", card.encode())
    _write(manifest_path, (json.dumps(manifest, indent=2) + "\n").encode())
    for path in folder.iterdir():
        if _NAMED_BY_CONTENT.fullmatch(path.name) and path.name not in manifest["files"].values():
            path.unlink()


def load(model_class: type[Model], source: str | Path, trust_planner_code: bool) -> Model:
    folder = _locate(source)
    try:
        manifest = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
        if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
            raise ValueError("its config.json is not a story model's")
        if (version := manifest["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"it has format version {version}, and this release reads {FORMAT_VERSION}")
        config = config_from({part: manifest[part] for part in ("backbone", "encoder", "planner", "memory")})
        if config.planner.kind not in BUILT_IN and not trust_planner_code:
            raise ValueError(f"it would import {config.planner.kind}; pass trust_planner_code=True to allow that")
        files = {role: folder / Path(name).name for role, name in manifest["files"].items()}
        weights = safetensors.torch.load_file(files["weights"])
        with torch.random.fork_rng(devices=[]):  # the random weights are replaced, so leave the caller's seed alone
            is_whole = config.backbone.tuning == "full"
            backbone = _stored_backbone(config.backbone, manifest["gpt2"], files["tokenizer"]) if is_whole else None
            model = model_class(config, backbone)
        model.load_own_weights(weights)
    except json.JSONDecodeError as error:
        raise ValueError(f"cannot load the model in {folder}: its config.json is damaged ({error})") from error
    except KeyError as error:
        raise ValueError(f"cannot load the model in {folder}: its config.json lacks {error}") from error
    except safetensors.SafetensorError as error:
        raise ValueError(f"cannot load the model in {folder}: its weights file is damaged ({error})") from error
    except (ValueError, OSError) as error:
        raise ValueError(f"cannot load the model in {folder}: {error}") from error
    return model.eval()


def _locate(source: str | Path) -> Path:
    folder = Path(source).expanduser()
    if isinstance(source, str) and source in BUILT_IN and not (folder / "config.json").exists():
        return BUNDLED / source
    if folder.is_dir():
        return folder
    if folder.exists():
        raise ValueError(f"{source} is a file, and a model is a folder; `tdvae-stories export` converts a checkpoint")
    if isinstance(source, Path) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) or folder.parent.exists():
        raise FileNotFoundError(f"no such model folder: {source}")
    try:
        return Path(snapshot_download(source, allow_patterns=["config.json", "weights-*", "tokenizer-*"]))
    except (OSError, ValueError) as error:
        raise FileNotFoundError(f"{source} is not a folder, and the Hub did not give a model of that name") from error


def _stored_backbone(config: BackboneConfig, gpt2: dict[str, Any], tokenizer_file: Path) -> Backbone:
    text = tokenizer_file.read_text(encoding="utf-8")
    try:
        backend = Tokenizer.from_str(text)
    except Exception as error:  # tokenizers raises no narrower type
        raise ValueError(f"{tokenizer_file.name} is damaged ({error})") from error
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=gpt2["end_token"])
    return Backbone(config, GPT2LMHeadModel(GPT2Config(**gpt2["config"])), tokenizer)


def _store(folder: Path, role: str, suffix: str, content: bytes) -> str:
    name = f"{role}-{hashlib.sha256(content).hexdigest()[:12]}.{suffix}"
    _write(folder / name, content)
    return name


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
