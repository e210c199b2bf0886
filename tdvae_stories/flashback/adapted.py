"""What the labeller and the flashback model share: a base model known by name, and weights of their own in a folder."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from tdvae_stories.models.adapters import PartlyStored
from tdvae_stories.storage.base_models import portable_name, revision_of
from tdvae_stories.storage.model_folder import FolderFormat, read_weights, weights_file
from tdvae_stories.storage.settings import settings_from

_CARD = """---
library_name: tdvae_stories
base_model: {name}
---

This folder holds {holds} over `{name}`. Its settings are in `config.json`.

Before you share it, add here what it was trained on and how it scores. Saving again keeps this card.
"""


class AdaptedModel(PartlyStored):
    _format: FolderFormat
    _schema: type[Any]
    """The class of its settings, which have the base model's `name` and `revision`."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        config.revision = config.revision or revision_of(config.name)

    @classmethod
    def _load(cls, source: str | Path, revision: str | None) -> Self:
        with cls._format.opened(source, revision) as (manifest, files):
            weights = read_weights(files["weights"])
            model = cls(settings_from(cls._schema, manifest["model"]))
            model.load_stored_weights(weights)
        return model.eval()

    def save_pretrained(self, folder: str | Path, *, half: bool = False) -> None:
        """`half` rounds the stored weights to 16 bits."""
        settings = asdict(self.config) | {"name": portable_name(self.config.name)}
        card = _CARD.format(name=self.config.name, holds=self._format.holds)
        self._format.save(
            Path(folder).expanduser(), {"model": settings}, weights_file(self.stored_weights(), half), card
        )

    def stored_weights(self) -> dict[str, Tensor]:
        return {name: weight.detach() for name, weight in self.named_parameters() if self._is_stored(name)}

    def _is_stored(self, name: str) -> bool:
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
