"""The callback that fills a run's folder, and stops the run only where it can be resumed."""

import json
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn, cast
from uuid import uuid4

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from tdvae_stories.storage import outputs
from tdvae_stories.storage.versions import RUN_RECORD
from tdvae_stories.training.loss_module import LossModule, from_all_ranks


class RunKeeper(Checkpoint):
    """Saves a run's checkpoints and model, and records `config` as the user gave it and the data's `data_hashes`."""

    def __init__(self, folder: Path, config: Any, data_hashes: list[str]) -> None:
        self._folder = folder
        self._config = config
        self._data_hashes = data_hashes
        self.saved_step: int | None = None
        """The step of the checkpoint in this rank's folder."""
        self.seconds_allowed: float | None = None
        self.keeps_files = False
        """Whether this rank writes to its folder: the first does, and so does that of each node with its own disk."""
        self._seen_step = self._signal = 0
        self._checkpoint: dict[str, Any] = {}
        self._batch: Any = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if len(steps := set(from_all_ranks(trainer, self.saved_step))) > 1:
            raise ValueError(
                f"the nodes would resume from different steps ({', '.join(sorted(map(str, steps)))}): give them a "
                f"shared folder, or copy the first node's {self._folder} to the others"
            )
        start = trainer.strategy.broadcast(uuid4().hex)
        record = self._folder / "run.json"
        if trainer.is_global_zero:
            self._take_folder(start)
        trainer.strategy.barrier()
        if trainer.local_rank == 0 and not (record.exists() and start in record.read_text(encoding="utf-8")):
            self._take_folder(start)
        if trainer.is_global_zero:
            print(f"Training on {trainer.world_size} x {trainer.strategy.root_device.type}", file=sys.stderr)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._seen_step = trainer.global_step
        self._started = time.monotonic()
        if trainer.received_sigterm:
            self._signal = signal.SIGTERM
        # Lightning's own SIGTERM handler broadcasts at once, amid whatever the ranks are exchanging, and can hang them.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, self._on_signal)

    def on_train_batch_end(self, trainer: Trainer, module: Any, loss: Any, batch: Any, index: int) -> None:
        self._batch = batch
        # Only just after the optimiser's step, when no accumulated gradient would be left unsaved.
        has_stepped = trainer.global_step > self._seen_step
        self._seen_step = trainer.global_step
        if has_stepped and not trainer.is_last_batch:
            is_due = trainer.global_step >= (self.saved_step or 0) + self._config.training.checkpoint_steps
            self._save_or_stop(trainer, is_due or trainer.global_step == trainer.max_steps)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, LossModule)
        is_worse = self._config.training.patience is not None and pl_module.plateau.epochs_without_gain > 0
        if self._batch:
            pl_module.check_weights(self._batch)
        if self.keeps_files and not is_worse:
            pl_module.model.save_pretrained(self._folder / "model")
        # Lightning also ends an epoch that is cut short, and a checkpoint from here would count it as done.
        if trainer.is_last_batch:
            self._save_or_stop(trainer, is_due=True)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self._checkpoint = checkpoint  # every rank builds it, but Lightning writes only the first's

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if isinstance(exception, KeyboardInterrupt):
            self._leave(trainer, signal.SIGINT)

    def _take_folder(self, start: str) -> None:
        self.keeps_files = True
        outputs.remove_partials(self._folder / "last.ckpt", older_than=0)  # the run has the folder to itself
        record = {"format_version": RUN_RECORD.version, "data": self._data_hashes, "start": start}
        outputs.RUN_RECORD.write(self._folder / "run.json", json.dumps(record, indent=1))
        outputs.RUN_SETTINGS.write(self._folder / "config.yaml", self._config.to_yaml())

    def _on_signal(self, number: int, _: Any) -> None:
        if number == self._signal == signal.SIGINT:  # a second Ctrl-C does not wait for the step
            raise KeyboardInterrupt
        self._signal = number

    def _save_or_stop(self, trainer: Trainer, is_due: bool) -> None:
        """Save if it is due. If any rank has heard a signal or is out of time, all of them save and stop."""
        is_late = self.seconds_allowed is not None and time.monotonic() - self._started >= self.seconds_allowed
        heard, is_late = map(max, zip(*from_all_ranks(trainer, (self._signal, is_late)), strict=True))
        if is_due or heard or is_late:
            if not trainer.is_last_batch:  # an epoch's end has checked them
                cast(LossModule, trainer.lightning_module).check_weights(self._batch)
            self._save(trainer)
        if heard:
            self._leave(trainer, heard)
        trainer.should_stop |= is_late

    def _save(self, trainer: Trainer) -> None:
        path = self._folder / "last.ckpt"
        try:
            trainer.save_checkpoint(path, weights_only=False)
            if self.keeps_files and not trainer.is_global_zero:
                trainer.strategy.checkpoint_io.save_checkpoint(self._checkpoint, path)
        except OSError as error:
            raise OSError(f"cannot write {path}: {error.strerror or error}. {self._what_is_kept()}") from error
        self.saved_step = trainer.global_step
        self._checkpoint = {}

    def _leave(self, trainer: Trainer, number: int) -> NoReturn:
        if trainer.is_global_zero:
            print(f"\nStopped. {self._what_is_kept()}", file=sys.stderr)
        sys.exit(128 + number)

    def _what_is_kept(self) -> str:
        if self.saved_step is None:
            return "No step was saved yet."
        return f"The checkpoint of step {self.saved_step} is kept: run the same command with --resume to go on."
