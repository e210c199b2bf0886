"""What all the Lightning modules share: logging by term, the schedule, guards, and checkpoints that resume exactly."""

import math
import warnings
from collections import defaultdict
from contextlib import AbstractContextManager
from dataclasses import asdict
from itertools import islice
from statistics import fmean
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, distributed, nn

from tdvae_stories.lm.precision import inference, seeded_globally
from tdvae_stories.storage.versions import CHECKPOINT
from tdvae_stories.training.schedule import Plateau, RateSchedule, rate_factor


class LossModule(pl.LightningModule):
    """Minimises the sum of `loss_terms`. A batch has a `seed`; one that is None only keeps the ranks in step."""

    kind: str
    """The kind of run, which checkpoints store."""
    config: Any
    """The run's settings, whose `training` is a `RunConfig`."""
    model: Any
    """The model that trains, which has `stored_weights` and `save_pretrained`."""

    def __init__(self) -> None:
        super().__init__()
        self.plateau = Plateau()
        self._owes_validation = False
        self._judged_epoch = -1
        self._totals: dict[tuple[str, str], list[float]] = defaultdict(list)
        """The values of each held-out batch, by what they are (a term, a measure or a criterion) and by name."""
        self._unlogged: dict[str, float] = {}
        self.figures: dict[str, float] = {}
        """The means of the latest validation."""

    def loss_terms(self, batch: Any) -> dict[str, Tensor]:
        raise NotImplementedError

    def losses(self, batch: Any) -> dict[str, Tensor]:
        """Return the batch's loss terms by name. Its seed decides all randomness, so no generator has to be resumed."""
        with self.seeded(batch.seed):
            return self.loss_terms(batch)

    def measures(self, batch: Any) -> dict[str, float]:
        """Return figures to log beside the loss."""
        return {}

    def criteria(self, batch: Any, terms: dict[str, float], measures: dict[str, float]) -> dict[str, float]:
        """Return the named parts of `val/criterion`, which early stopping, the schedule and the best model follow."""
        return terms

    def setup(self, stage: str) -> None:
        if isinstance(strategy := self.trainer.strategy, DDPStrategy):
            # Each kind of batch reaches only some of the weights, and a plain `strategy="ddp"` should work.
            strategy._ddp_kwargs.setdefault("find_unused_parameters", True)

    def seeded(self, seed: int) -> AbstractContextManager[None]:
        return seeded_globally(seed, self.device)

    def check_weights(self, batch: Any) -> None:
        """Raise unless the weights give a finite loss. A step's own loss is from before it changed them."""
        with inference(self), self.trainer.precision_plugin.val_step_context():
            self._checked_means(self.losses(batch), "nothing was saved")

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        terms = self.losses(batch)
        self._log_terms(terms)
        return torch.stack([term.float() for term in terms.values()]).sum()

    @torch.compiler.disable  # Lightning's logging cannot be compiled
    def _log_terms(self, terms: dict[str, Tensor]) -> None:
        means = self._checked_means(terms, "no weight was changed")
        self.log_dict(means, prog_bar=True, logger=False, batch_size=1)
        self.log_step(means)

    def log_step(self, values: dict[str, float]) -> None:
        """Give each value to the loggers once. Lightning's own `log` would repeat it at the other tasks' steps."""
        self._unlogged |= values
        interval = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if interval and self._unlogged and (self.trainer.fit_loop.total_batch_idx + 1) % interval == 0:
            for logger in self.loggers:
                logger.log_metrics(self._unlogged | {"epoch": self.current_epoch}, self.global_step)
            self._unlogged = {}

    def _checked_means(self, terms: dict[str, Tensor], outcome: str) -> dict[str, float]:
        values = torch.stack([term.detach().float() for term in terms.values()])
        means = self.trainer.strategy.reduce(values, reduce_op="mean")  # so that all ranks stop together
        return self._finite(dict(zip(terms, means.tolist(), strict=True)), outcome)

    def _finite(self, means: dict[str, float], outcome: str) -> dict[str, float]:
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise FloatingPointError(f"the {name} loss is {mean} at step {self.global_step}; {outcome}")
        return means

    def predict_step(self, *_: Any, **__: Any) -> None:
        raise TypeError(
            "a training module has nothing to predict: use `module.model`, as in `module.model.score(text)`"
        )

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        if batch is not None:
            terms = {name: term.item() for name, term in self.losses(batch).items()}
            measures = self.measures(batch)
            groups = {"term": terms, "measure": measures, "criterion": self.criteria(batch, terms, measures)}
            for group, values in groups.items():
                for name, value in values.items():
                    self._totals[group, name].append(value)

    def on_validation_epoch_end(self) -> None:
        self.figures = self._log_totals("val")
        # Only an epoch's end counts. Lightning also validates within one, and when it is stopped.
        if self.trainer.state.fn == "fit" and self.trainer.is_last_batch and not self.trainer.sanity_checking:
            self._judged_epoch = self.current_epoch
            if self.figures:
                self.plateau.record(self.figures["criterion"])
                self._follow_plateau()
            elif self.config.training.patience or self.config.training.schedule == "plateau":
                warnings.warn("nothing is held out to validate on, so the run cannot tell when to stop", stacklevel=2)

    def on_train_epoch_end(self) -> None:
        trainer = self.trainer
        is_due = trainer.enable_validation and (self.current_epoch + 1) % (trainer.check_val_every_n_epoch or 1) == 0
        if is_due and trainer.is_last_batch and self._judged_epoch != self.current_epoch:
            self._validate()  # `val_check_interval` does not divide the epoch

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_test_epoch_end(self) -> None:
        self._log_totals("test")

    def _log_totals(self, prefix: str) -> dict[str, float]:
        # Gathered as objects, because a rank may have seen no batch of some kind.
        ranks = from_all_ranks(self.trainer, dict(self._totals))
        self._totals.clear()
        means: dict[str, dict[str, float]] = defaultdict(dict)
        for group, name in sorted(set().union(*ranks)):
            means[group][name] = fmean(value for rank in ranks for value in rank.get((group, name), []))
        if not means:
            return {}
        figures = self._finite(means["term"], "the run has diverged") | means["measure"]
        figures |= {"loss": sum(means["term"].values()), "criterion": sum(means["criterion"].values())}
        if "language_model" in figures:
            figures["perplexity"] = math.exp(min(figures["language_model"], 80))
        for name, mean in figures.items():
            self.log(f"{prefix}/{name}", mean, prog_bar=name == "criterion", sync_dist=True, reduce_fx="max")
        return figures

    def _follow_plateau(self) -> None:
        patience = self.config.training.patience
        self.trainer.should_stop |= patience is not None and self.plateau.epochs_without_gain >= patience
        for schedule in self.trainer.lr_scheduler_configs:
            if isinstance(schedule.scheduler, RateSchedule):  # the rate finder and weight averaging bring their own
                schedule.scheduler.step()

    def on_train_start(self) -> None:
        if self._owes_validation:
            # Resuming from an epoch's last batch, Lightning skips that epoch's validation, which the schedule needs.
            self._owes_validation = False
            self._validate()
        self.train()
        self._follow_plateau()

    def _validate(self) -> None:
        self.on_validation_epoch_start()
        batches = islice(self.trainer.val_dataloaders or [], int(sum(self.trainer.num_val_batches)))
        with inference(self), self.trainer.precision_plugin.val_step_context():
            for index, batch in enumerate(batches):
                self.validation_step(self.transfer_batch_to_device(batch, self.device, 0), index)
            self.on_validation_epoch_end()

    @property
    def learning_rate(self) -> float:
        """The peak learning rate, which Lightning's rate finder sets."""
        return self.config.training.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self.config.training.learning_rate = self.hparams["config"]["training"]["learning_rate"] = float(rate)

    def weights_by_rate(self) -> list[tuple[list[nn.Parameter], float]]:
        return [([weight for weight in self.parameters() if weight.requires_grad], self.config.training.learning_rate)]

    def weights_clipped_together(self) -> list[list[nn.Parameter]]:
        return [list(self.parameters())]

    def configure_optimizers(self) -> Any:
        training = self.config.training
        groups = [{"params": weights, "lr": rate} for weights, rate in self.weights_by_rate()]
        optimizer = (
            torch.optim.SGD(groups, momentum=training.momentum, nesterov=True, weight_decay=training.weight_decay)
            if training.optimizer == "sgd"
            else torch.optim.AdamW(groups, betas=(training.momentum, 0.99), weight_decay=training.weight_decay)
        )
        schedule = RateSchedule(optimizer, self._rate_factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _rate_factor(self) -> float:
        steps = self.trainer.estimated_stepping_batches
        return rate_factor(self.config.training, self.global_step, math.inf if steps < 0 else steps, self.plateau)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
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
            for weights in self.weights_clipped_together():
                torch.nn.utils.clip_grad_norm_(weights, self.config.training.clip_norm)
        else:
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        progress = self.trainer.fit_loop.epoch_loop.batch_progress
        checkpoint["tdvae_stories"] = {
            "format_version": CHECKPOINT.version,
            "kind": self.kind,
            "plateau": asdict(self.plateau),
            "owes_validation": progress.is_last_batch and progress.current.completed < progress.current.ready,
        }
        for name in self.borrowed_weights():
            del checkpoint["state_dict"][name]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        version = checkpoint.get("tdvae_stories", {}).get("format_version")
        checkpoint.update(CHECKPOINT.upgraded(checkpoint, version, "the checkpoint"))
        self.plateau = Plateau(**checkpoint["tdvae_stories"]["plateau"])
        _close_finished_epoch(checkpoint["loops"]["fit_loop"])
        self._owes_validation = checkpoint["tdvae_stories"]["owes_validation"]
        checkpoint["state_dict"].update(self.borrowed_weights())

    def borrowed_weights(self) -> dict[str, Tensor]:
        """Return a frozen base model's weights, which a checkpoint leaves out."""
        stored = self.model.stored_weights()
        return {f"model.{name}": tensor for name, tensor in self.model.state_dict().items() if name not in stored}


def _close_finished_epoch(loop: dict[str, Any]) -> None:
    """Make a checkpoint from an epoch's end stand at the start of the next.

    With `max_steps` set, Lightning would end that epoch a second time, and a later resume would skip a part of one.
    """
    batches = loop["epoch_loop.batch_progress"]
    epochs = loop["epoch_progress"]
    if batches["is_last_batch"] and epochs["current"]["processed"] > epochs["current"]["completed"]:
        for count in epochs.values():
            count["completed"] = count["processed"]
        batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)


def from_all_ranks(trainer: pl.Trainer, value: Any) -> list[Any]:
    values = [value] * trainer.world_size
    if trainer.world_size > 1:
        distributed.all_gather_object(values, value)
    return values
