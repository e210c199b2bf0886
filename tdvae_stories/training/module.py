"""The Lightning module that trains the stack."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

from torch import Tensor, nn

from tdvae_stories.config import Config
from tdvae_stories.models.stack import PARTS
from tdvae_stories.settings import settings_from
from tdvae_stories.training import losses
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.loss_module import LossModule
from tdvae_stories.training.pair_classifier import PairClassifier
from tdvae_stories.training.stages import starting_model

BATCH_KINDS = ("story", "language_model", "memory", "pairs")


class StoryModule(LossModule):
    """Trains `self.model`, a `StoryModel`, on the batches of a `StoryDataModule`."""

    kind = "planner"

    def __init__(self, config: Config | Mapping[str, Any]) -> None:
        super().__init__()
        config = settings_from(Config, config)
        with self.seeded(config.seed):
            self.model, self.config = starting_model(config)
            self.pair_classifier = PairClassifier(self.config.encoder.output_width) if config.data.pairs else None
        self.save_hyperparameters({"config": asdict(self.config)})  # plain values, for `weights_only` loading

        absent = {"backbone": self.config.backbone.tuning == "frozen", "memory": self.model.memory is None}
        self.parts = [part for part in PARTS if part in self.config.training.parts and not absent.get(part)]
        if not self.parts:
            raise ValueError(f"nothing to train: training.parts is {self.config.training.parts}, all frozen or absent")
        for name, part in self.model.named_children():
            if name not in self.parts:
                part.requires_grad_(False)
        self.train()

    @property
    def batch_kinds(self) -> list[str]:
        """The kinds of batch that take turns."""
        wanted = {
            "story": "encoder" in self.parts or "planner" in self.parts,
            "language_model": "backbone" in self.parts,
            "memory": "memory" in self.parts,
            "pairs": "encoder" in self.parts and self.pair_classifier is not None,
        }
        return [kind for kind in BATCH_KINDS if wanted[kind]]

    @property
    def cached_features(self) -> str | None:
        """What story batches can bring ready-made: states, vectors or nothing."""
        if "backbone" in self.parts or "story" not in self.batch_kinds or not self.config.data.cache_features:
            return None
        if "encoder" not in self.parts:
            return "vectors"
        return None if self.config.backbone.layer == 0 else "states"  # embeddings are quicker to look up than to read

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name, part in self.model.named_children():
            part.train(mode and name in self.parts)
        return self

    def loss_terms(self, batch: Batch) -> dict[str, Tensor]:
        if batch.kind == "story":
            return losses.story_losses(self.model, batch, self.parts)
        if batch.kind == "language_model":
            return losses.language_model_losses(self.model, batch)
        if batch.kind == "memory":
            return losses.memory_losses(self.model, batch)
        assert self.pair_classifier is not None
        return losses.pair_losses(self.model, batch, self.pair_classifier)

    def weights_by_rate(self) -> list[tuple[list[nn.Parameter], float]]:
        ((weights, rate),), backbone = super().weights_by_rate(), set(self.model.backbone.parameters())
        return [
            ([weight for weight in weights if weight not in backbone], rate),
            ([weight for weight in weights if weight in backbone], self.config.training.backbone_learning_rate or rate),
        ]

    def borrowed_weights(self) -> dict[str, Tensor]:
        return {} if self.config.backbone.tuning == "full" else super().borrowed_weights()
