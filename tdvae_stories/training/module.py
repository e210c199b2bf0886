"""The Lightning module that trains the stack."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn

from tdvae_stories.models.critic.head import fault_odds
from tdvae_stories.models.encoders.quick_thoughts import QuickThoughts
from tdvae_stories.models.stack_folder import check_trusted
from tdvae_stories.storage.settings import settings_from
from tdvae_stories.training import features, losses
from tdvae_stories.training.batches import Batch
from tdvae_stories.training.calibration import fit_calibration
from tdvae_stories.training.config import Config
from tdvae_stories.training.critic.loss import critic_losses
from tdvae_stories.training.loss_module import LossModule, from_all_ranks
from tdvae_stories.training.pair_classifier import PairClassifier
from tdvae_stories.training.shards import Feature
from tdvae_stories.training.stages import starting_model, trained_parts

BATCH_KINDS = ("story", "language_model", "memory", "pairs", "faults")


class StoryModule(LossModule):
    """Trains `self.model`, a `StoryModel`, on the batches of a `StoryDataModule`."""

    kind = "planner"

    def __init__(self, config: Config | Mapping[str, Any]) -> None:
        super().__init__()
        settings = settings_from(Config, config)
        self._start_from = settings.training.start_from
        self._misfits: dict[str, list[float]] = {"clean": [], "faulty": []}
        self._build(settings)
        self.save_hyperparameters({"config": asdict(self.config)})  # plain values, for `weights_only` loading

    def _build(self, config: Config) -> None:
        with self.seeded(config.seed):
            self.model, self.config = starting_model(config)
            self.pair_classifier = PairClassifier(self.model.encoder.vector_width // 2) if config.data.pairs else None
        self.parts = trained_parts(self.config)
        if not self.parts:
            raise ValueError(f"nothing to train: training.parts is {self.config.training.parts}, all frozen or absent")
        for name, part in self.model.named_children():
            if name not in self.parts:
                part.requires_grad_(False)
        self.train()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = settings_from(Config, checkpoint["hyper_parameters"]["config"])
        if self._start_from and stored.backbone.name != self.config.backbone.name:
            # The run began from an earlier model of that name, such as an earlier release's bundled one.
            check_trusted(stored, self.config.outside_classes)
            self._build(replace(stored, data=self.config.data, training=self.config.training))
            self.hparams["config"] = asdict(self.config)
        was, now = ((config.backbone.revision, config.encoder.source_revision) for config in (stored, self.config))
        if any(earlier and present and earlier != present for earlier, present in zip(was, now, strict=True)):
            raise ValueError(f"the base model has changed since this checkpoint was saved: {was}, now {now}")
        super().on_load_checkpoint(checkpoint)

    @property
    def window_size(self) -> int:
        """The most tokens of story in a language-model or memory window."""
        return min(self.config.data.text_tokens, self.model.backbone.lm.config.n_positions - 1)

    @property
    def batch_kinds(self) -> list[str]:
        """The kinds of batch that take turns."""
        wanted = {
            "story": "encoder" in self.parts or "planner" in self.parts,
            "language_model": "backbone" in self.parts,
            "memory": "memory" in self.parts,
            "pairs": "encoder" in self.parts and self.pair_classifier is not None,
            "faults": "critic" in self.parts,
        }
        return [kind for kind in BATCH_KINDS if wanted[kind]]

    def cached_feature(self, split: str) -> Feature | None:
        """What batches of stories can bring ready-made."""
        model, data = self.model, self.config.data
        if "critic" in self.parts:
            return features.planted_faults(model, self.config, split)
        if not data.cache_features or ("backbone" in self.parts and model.reads_tuned_states):
            return None
        if "encoder" not in self.parts:
            return features.sentence_vectors(model, Path(data.cache_dir))
        encoder = self.config.encoder  # embeddings are quicker to look up
        reads_states = not encoder.skips_states and (encoder.source or self.config.backbone.layer != 0)
        return features.token_states(model) if isinstance(model.encoder, QuickThoughts) and reads_states else None

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name, part in self.model.named_children():
            part.train(mode and name in self.parts)
        return self

    def loss_terms(self, batch: Batch) -> dict[str, Tensor]:
        if batch.kind == "story":
            return losses.story_losses(self.model, batch, self.parts)
        if batch.kind == "language_model":
            return losses.language_model_losses(self.model, batch, self.window_size)
        if batch.kind == "memory":
            return losses.memory_losses(self.model, batch, self.window_size)
        if batch.kind == "faults":
            return self._critic_losses(batch)
        assert self.pair_classifier is not None
        return losses.pair_losses(self.model, batch, self.pair_classifier)

    def _critic_losses(self, batch: Batch) -> dict[str, Tensor]:
        examples = batch.features or []
        terms, verdicts = critic_losses(self.model, examples)
        for example, verdict in zip(examples, verdicts if not self.training else [], strict=False):
            misfit, is_faulty = fault_odds(verdict.sentences), example["labels"] > 0
            self._misfits["faulty"] += misfit[is_faulty].tolist()
            self._misfits["clean"] += [] if is_faulty.any() else misfit.tolist()
        return terms

    def on_validation_epoch_start(self) -> None:
        self._misfits = {"clean": [], "faulty": []}

    def on_validation_epoch_end(self) -> None:
        """A critic is calibrated at each validation, so that every checkpoint holds one that is ready to use."""
        super().on_validation_epoch_end()
        if "critic" in self.parts and (critic := self.model.critic):
            ranks = from_all_ranks(self.trainer, self._misfits)
            clean, faulty = (sorted(value for rank in ranks for value in rank[side]) for side in ("clean", "faulty"))
            if clean and faulty:
                critic.calibration = fit_calibration(clean, faulty)
            else:
                warnings.warn("too few stories are held out to calibrate the critic's probabilities", stacklevel=2)

    def weights_by_rate(self) -> list[tuple[list[nn.Parameter], float]]:
        ((weights, rate),), backbone = super().weights_by_rate(), set(self.model.backbone.parameters())
        return [
            ([weight for weight in weights if weight not in backbone], rate),
            ([weight for weight in weights if weight in backbone], self.config.training.backbone_learning_rate or rate),
        ]

    def weights_clipped_together(self) -> list[list[nn.Parameter]]:
        if not self.config.training.clips_planner_apart:
            return super().weights_clipped_together()
        planner = dict.fromkeys(self.model.planner.parameters())
        return [list(planner), [weight for weight in self.parameters() if weight not in planner]]

    def borrowed_weights(self) -> dict[str, Tensor]:
        return {} if self.config.backbone.tuning == "full" else super().borrowed_weights()
