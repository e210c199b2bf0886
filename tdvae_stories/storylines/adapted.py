"""The base class of the temporal labeller and the flashback model, which each fine-tune a pretrained model."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from tdvae_stories.storage.hub import HUB, Hub, portable_name, relocated
from tdvae_stories.storage.model_card import card_header, without_folders
from tdvae_stories.storage.model_folder import FolderFormat, read_weights, weights_file
from tdvae_stories.storage.pretrained import Pretrained

_CARD = """{header}
This folder holds {holds} over `{name}`. Its settings are in `config.json`.

Before you share it, add here what it was trained on and how it scores.
"""


class AdaptedModel(Pretrained):
    """A fine-tuned model that saves only its adapters or other trained weights, and loads its base model by name."""

    _format: FolderFormat
    _schema: type[Any]
    """The class of its settings, which have the base model's `name` and `revision`."""

    def __init__(self, config: Any, hub: Hub = HUB) -> None:
        super().__init__()
        self.config = config
        self.hub = hub
        config.name = portable_name(config.name)
        config.revision = config.revision or hub.revision_of(config.name)

    @classmethod
    def from_pretrained(
        cls,
        source: str | Path | None = None,
        *,
        revision: str | None = None,
        base_model: str | Path | None = None,
        token: str | bool | None = None,
        cache_dir: str | Path | None = None,
        local_files_only: bool = False,
    ) -> Self:
        """Load the bundled model, a folder, or a Hub id. The other arguments are those of `StoryModel`."""
        hub = Hub(token, cache_dir, local_files_only)
        with cls._format.opened(source or min(cls._format.bundled), revision, hub) as (manifest, files):
            weights = read_weights(files["weights"])
            config = cls._schema.validated(manifest["model"])
            model = cls(relocated(config, base_model), hub)
            model.load_stored_weights(weights)
        return model.eval()

    def save_pretrained(self, folder: str | Path, *, half: bool = False) -> None:
        card = _CARD.format(
            header=card_header(self.config.name), name=without_folders(self.config.name), holds=self._format.holds
        )
        self._format.save(
            Path(folder).expanduser(), {"model": asdict(self.config)}, weights_file(self.stored_weights(), half), card
        )

    def stored_weights(self) -> dict[str, Tensor]:
        return {name: weight.detach() for name, weight in self.named_parameters() if self._is_stored(name)}

    def _is_stored(self, name: str) -> bool:
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
