"""Read and write a run's checkpoint, and turn one into a model folder."""

import pickle
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from tdvae_stories.models.config import ModelConfig
from tdvae_stories.storage import outputs
from tdvae_stories.storage.settings import Settings
from tdvae_stories.storage.versions import CHECKPOINT
from tdvae_stories.training.kinds import KINDS


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes checkpoints atomically. Lightning moves them from the temporary folder, which a kill can cut short."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        with outputs.CHECKPOINT.replacing(Path(path)) as partial, partial.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # torch's own complaint hides the disk's
                raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"no such checkpoint: {path}")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (RuntimeError, OSError, pickle.UnpicklingError) as error:
        raise ValueError(f"{path} is damaged, or is not a checkpoint") from error
    if not isinstance(content, dict) or "tdvae_stories" not in content:
        raise ValueError(f"{path} is not a checkpoint of this package")
    CHECKPOINT.upgraded({}, content["tdvae_stories"].get("format_version"), str(path))
    return content


def stored_arguments(
    content: dict[str, Any], schema: type[Settings], trusted: bool | Collection[str]
) -> dict[str, Any]:
    """Return the arguments that a checkpoint's module was built with. They describe its model whole."""
    config = schema.validated(content["hyper_parameters"]["config"])
    if isinstance(config, ModelConfig):
        try:
            config.check_trusted(trusted)
        except ValueError as error:
            raise ValueError(f"cannot open the checkpoint: {error}") from None
    return content["hyper_parameters"] | {"config": config}


def export(checkpoint: Path, folder: Path, half: bool = False, trusted: bool = False) -> None:
    """Turn a checkpoint of any kind into a model folder."""
    content = read_checkpoint(checkpoint)
    kind = KINDS[content["tdvae_stories"].get("kind", "planner")]
    module = kind.module(**stored_arguments(content, kind.settings, trusted))
    module.on_load_checkpoint(content)
    module.load_state_dict(content["state_dict"])
    module.model.save_pretrained(folder, half=half)
