"""What all the Lightning modules share: logging by term, the schedule, guards, and checkpoints that resume exactly."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, distributed, nn

from tdvae_stories.training.schedule import Plateau, rate_factor

CHECKPOINT_VERSION = 1


class LossModule(pl.LightningModule):
    """Minimises the sum of `loss_terms`. A batch has a `seed`; one that is None only keeps the ranks in step."""

    kind: str
    """Stored in checkpoints."""
    config: Any
    """Its `training` is a `RunConfig`."""
    model: Any
    """It has `own_weights` and `save_pretrained`."""

    def __init__(self) -> None:
        super().__init__()
        self.plateau = Plateau()
        self._owes_validation = False
        self._totals: dict[str, list[float]] = defaultdict(list)

    def loss_terms(self, batch: Any) -> dict[str, Tensor]:
        raise NotImplementedError

    def losses(self, batch: Any) -> dict[str, Tensor]:
        """The batch's loss terms by name. Its seed decides all that is random, so there is no generator to resume."""
        with self.seeded(batch.seed):
            return self.loss_terms(batch)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Leaves the caller's generators as they were."""
        with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(seed)
            yield

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        terms = self.losses(batch)
        values = torch.stack([term.detach().float() for term in terms.values()])
        means = self.trainer.strategy.reduce(values, reduce_op="mean")  # so that all ranks stop together
        for name, mean in zip(terms, means.tolist(), strict=True):
            if not math.isfinite(mean):
                raise FloatingPointError(f"the {name} loss is {mean} at step {self.global_step}; no weight was changed")
            self.log(name, mean, prog_bar=True, batch_size=1)
        loss = torch.stack(list(terms.values())).sum()
        if self.trainer.world_size > 1:
            # DDP wants a gradient for every weight at every step, and each kind of batch reaches only some.
            loss = loss + 0 * sum(weight.flatten()[0] for weight in self.parameters() if weight.requires_grad)
        return loss

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        if batch is not None:
            for name, term in self.losses(batch).items():
                self._totals[name].append(term.item())

    def on_validation_epoch_end(self) -> None:
        loss = self._log_totals("val")
        if loss is not None and self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self.plateau.record(loss)
            self.trainer.should_stop |= self._has_stalled()

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_test_epoch_end(self) -> None:
        self._log_totals("test")

    def _log_totals(self, prefix: str) -> float | None:
        # Gathered as objects, because a rank may have seen no batch of some kind.
        ranks = [dict(self._totals)] * self.trainer.world_size
        if len(ranks) > 1:
            distributed.all_gather_object(ranks, ranks[0])
        self._totals.clear()
        values = {name: [value for rank in ranks for value in rank.get(name, [])] for name in set().union(*ranks)}
        means = {name: math.fsum(terms) / len(terms) for name, terms in sorted(values.items())}
        if not means:
            return None
        means["loss"] = sum(means.values())
        if "language_model" in means:
            means["perplexity"] = math.exp(min(means["language_model"], 80))
        for name, mean in means.items():
            self.log(f"{prefix}/{name}", mean, prog_bar=name == "loss", sync_dist=True, reduce_fx="max")
        return means["loss"]

    def _has_stalled(self) -> bool:
        patience = self.config.training.patience
        return patience is not None and self.plateau.epochs_without_gain >= patience

    def on_train_start(self) -> None:
        if self._owes_validation:
            # Resuming from an epoch's last batch, Lightning skips that epoch's validation, which the schedule needs.
            self._owes_validation = False
            self.eval()
            with torch.no_grad(), self.trainer.precision_plugin.val_step_context():
                for index, batch in enumerate(
                    islice(self.trainer.val_dataloaders or [], int(sum(self.trainer.num_val_batches)))
                ):
                    self.validation_step(self.transfer_batch_to_device(batch, self.device, 0), index)
            self.on_validation_epoch_end()
        self.train()
        self.trainer.should_stop |= self._has_stalled()

    def weights_by_rate(self) -> list[tuple[list[nn.Parameter], float]]:
        return [([weight for weight in self.parameters() if weight.requires_grad], self.config.training.learning_rate)]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        training = self.config.training
        groups = [{"params": weights, "full_rate": rate} for weights, rate in self.weights_by_rate()]
        if training.optimizer == "sgd":
            return torch.optim.SGD(
                groups, momentum=training.momentum, nesterov=True, weight_decay=training.weight_decay
            )
        return torch.optim.AdamW(groups, betas=(training.momentum, 0.99), weight_decay=training.weight_decay)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        steps = self.trainer.estimated_stepping_batches
        factor = rate_factor(self.config.training, self.global_step, math.inf if steps < 0 else steps, self.plateau)
        for group in optimizer.param_groups:
            group["lr"] = group["full_rate"] * factor

        gradients = {name: weight.grad for name, weight in self.named_parameters() if weight.grad is not None}
        norms = torch.stack([gradient.norm() for gradient in gradients.values()]).tolist()
        scaler_skips_overflow = getattr(self.trainer.precision_plugin, "scaler", None) is not None
        for name, norm in zip(gradients, norms, strict=True):
            if norm == 0:  # no loss reached it, so neither should momentum or decay
                self.get_parameter(name).grad = None
            elif not math.isfinite(norm) and not scaler_skips_overflow:
                raise FloatingPointError(f"the gradient of {name} is {norm} at step {self.global_step}")

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        if gradient_clip_val is None:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.config.training.clip_norm)
        else:
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        progress = self.trainer.fit_loop.epoch_loop.batch_progress
        checkpoint["tdvae_stories"] = {
            "format_version": CHECKPOINT_VERSION,
            "kind": self.kind,
            "plateau": asdict(self.plateau),
            "owes_validation": progress.is_last_batch and progress.current.completed < progress.current.ready,
        }
        for name in self.borrowed_weights():
            del checkpoint["state_dict"][name]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        version = checkpoint.get("tdvae_stories", {}).get("format_version")
        if version != CHECKPOINT_VERSION:
            raise ValueError(f"the checkpoint has format version {version}; this release reads {CHECKPOINT_VERSION}")
        self.plateau = Plateau(**checkpoint["tdvae_stories"]["plateau"])
        self._owes_validation = checkpoint["tdvae_stories"]["owes_validation"]
        checkpoint["state_dict"].update(self.borrowed_weights())

    def borrowed_weights(self) -> dict[str, Tensor]:
        """A frozen base model's weights, which a checkpoint leaves out."""
        own = self.model.own_weights()
        return {f"model.{name}": tensor for name, tensor in self.model.state_dict().items() if name not in own}
