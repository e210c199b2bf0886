"""What a stack keeps in its model folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from torch import Tensor

from tdvae_stories.lm.backbone import WholeModel
from tdvae_stories.models.card import describe
from tdvae_stories.models.config import ModelConfig
from tdvae_stories.storage.hub import Hub, portable_name
from tdvae_stories.storage.model_folder import BUNDLED, FolderFormat, read_weights, weights_file
from tdvae_stories.storage.versions import STORY_MODEL

FORMAT = FolderFormat("tdvae_stories", STORY_MODEL, "a story model", ("tdvae", "tdvae-small", "lstm", "transformer"))
Weights = dict[str, Tensor]


def save(
    folder: Path, config: ModelConfig, whole: WholeModel | None, weights: Weights, half: bool, **extra: str
) -> None:
    """Write a stack's folder. `extra` goes into its `config.json`."""
    settings: dict[str, Any] = asdict(config) | extra
    files = weights_file(weights, half)
    if whole:
        files["tokenizer.json"] = whole.pop("tokenizer").encode()
        settings["language_model"] = whole
    else:
        settings["backbone"]["name"] = portable_name(config.backbone.name)
    if config.encoder.source:
        settings["encoder"]["source"] = portable_name(config.encoder.source)
    FORMAT.save(folder, settings, files, describe(config))


@contextmanager
def opened(
    source: str | Path, revision: str | None, hub: Hub
) -> Iterator[tuple[ModelConfig, WholeModel | None, Weights]]:
    """Yield what `save` was given. What goes wrong in the block is reported with the folder's name."""
    with FORMAT.opened(source, revision, hub) as (manifest, files):
        config = ModelConfig.validated({section.name: manifest[section.name] for section in fields(ModelConfig)})
        whole = None
        if config.backbone.tuning == "full":
            whole = manifest["language_model"] | {"tokenizer": files["tokenizer"].read_text(encoding="utf-8")}
        shared = shared_weights(manifest["shares"]) if "shares" in manifest else {}
        yield config, whole, shared | read_weights(files["weights"])


def shared_weights(bundled: str) -> Weights:
    """Return a bundled model's backbone and encoder, which the bundled baselines do not store again."""
    with FORMAT.opened(BUNDLED / Path(bundled).name) as (_, files):
        weights = read_weights(files["weights"])
    return {name: tensor for name, tensor in weights.items() if name.startswith(("backbone.", "encoder."))}
