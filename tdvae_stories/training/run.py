"""A training run in a folder of its own: settings, logs, a checkpoint to resume from, and the model."""

import inspect
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from omegaconf import OmegaConf
from pytorch_lightning.callbacks import Checkpoint, TQDMProgressBar
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.plugins.io import TorchCheckpointIO

from tdvae_stories.durable import replacing
from tdvae_stories.settings import flatten, load_settings
from tdvae_stories.training.loss_module import LossModule

_MAY_CHANGE_ON_RESUME = ("trainer.", "data.cache_dir", "training.checkpoint_steps", "training.patience")


def train(
    module: Callable[[Any], LossModule], config: Any, data: pl.LightningDataModule, folder: Path, resume: bool = False
) -> dict[str, float] | None:
    """Train into `folder`. The first rank returns the last logged values."""
    if unknown := config.trainer.keys() - inspect.signature(pl.Trainer).parameters.keys():
        raise ValueError(f"unknown setting trainer.{min(unknown)}: Lightning's Trainer has no such argument")
    defaults = {"logger": CSVLogger(folder, name="logs"), "num_sanity_val_steps": 0, "enable_model_summary": False}
    bars = [_ProgressOnStderr()] if config.trainer.get("enable_progress_bar", True) else []
    trainer = pl.Trainer(
        **{"default_root_dir": folder, "log_every_n_steps": 1, **defaults, **config.trainer},
        callbacks=[_RunFolder(folder, config), *bars],
        plugins=[_DurableCheckpointIO()],
    )
    # Later ranks start when the first has already begun to fill the folder.
    if trainer.is_global_zero:
        _check_folder(folder, config, resume)
    checkpoint = folder / "last.ckpt"
    resume_from = checkpoint if resume and checkpoint.exists() else None
    if resume_from:
        _read_checkpoint(resume_from)
    trainer.fit(module(config), datamodule=data, ckpt_path=resume_from, weights_only=True)
    return {name: float(value) for name, value in trainer.callback_metrics.items()} if trainer.is_global_zero else None


def export(
    checkpoint: Path, folder: Path, module_of: Callable[[str], Callable[[Any], LossModule]], half: bool = False
) -> None:
    """Turn a checkpoint into a model folder. `module_of` gives the class for its kind."""
    content = _read_checkpoint(checkpoint)
    module = module_of(content["tdvae_stories"].get("kind", "planner"))(content["hyper_parameters"]["config"])
    module.on_load_checkpoint(content)
    module.load_state_dict(content["state_dict"])
    module.model.save_pretrained(folder, half=half)


def _read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"no such checkpoint: {path}")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (RuntimeError, OSError, pickle.UnpicklingError) as error:
        raise ValueError(f"{path} is damaged, or is not a checkpoint") from error
    if not isinstance(content, dict) or "tdvae_stories" not in content:
        raise ValueError(f"{path} is not a checkpoint of this package")
    return content


def _check_folder(folder: Path, config: Any, resume: bool) -> None:
    if not (folder.exists() and any(folder.iterdir())):
        return
    if not resume:
        raise ValueError(f"{folder} is not empty: pass --resume to go on with its run, or choose another folder")
    if not (folder / "config.yaml").exists():
        raise ValueError(f"{folder} holds no run to resume")
    earlier = dict(flatten(asdict(load_settings(type(config), folder / "config.yaml", ()))))
    for key, value in flatten(asdict(config)):
        if earlier.get(key) != value and not key.startswith(_MAY_CHANGE_ON_RESUME):
            raise ValueError(f"cannot resume {folder} with {key}={value}: it was started with {earlier.get(key)}")


class _RunFolder(Checkpoint):
    def __init__(self, folder: Path, config: Any) -> None:
        self._folder, self._config = folder, config
        self._saved_step = self._seen_step = 0
        self._has_heard_sigterm = False

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if trainer.is_global_zero:
            with replacing(self._folder / "config.yaml") as partial:
                OmegaConf.save(OmegaConf.create(asdict(self._config)), partial)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._saved_step = self._seen_step = trainer.global_step
        # Lightning's handler broadcasts at once, amid whatever the ranks are exchanging, and can hang them.
        # It puts the earlier handler back when the run ends.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_has_heard_sigterm", True))

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        # Only just after the optimiser's step, when no accumulated gradient would be left unsaved.
        has_stepped, self._seen_step = trainer.global_step > self._seen_step, trainer.global_step
        is_due = trainer.global_step >= self._saved_step + self._config.training.checkpoint_steps
        if has_stepped and not trainer.is_last_batch:
            self._save_checkpoint(trainer, is_due)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        assert isinstance(pl_module, LossModule)
        is_worse = self._config.training.patience is not None and pl_module.plateau.epochs_without_gain > 0
        if trainer.is_global_zero and not is_worse:
            pl_module.model.save_pretrained(self._folder / "model")
        self._save_checkpoint(trainer, is_due=True)

    def _save_checkpoint(self, trainer: pl.Trainer, is_due: bool) -> None:
        """If it is due, or if any rank has heard SIGTERM, and then all of them leave."""
        is_ending = trainer.strategy.reduce_boolean_decision(self._has_heard_sigterm, all=False)
        if is_due or is_ending:
            trainer.save_checkpoint(self._folder / "last.ckpt", weights_only=False)
            self._saved_step = trainer.global_step
        if is_ending:
            sys.exit(128 + signal.SIGTERM)


class _DurableCheckpointIO(TorchCheckpointIO):
    """Lightning writes to the temporary folder and moves the file, which across disks is a copy that a kill can cut."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        with replacing(Path(path)) as partial:
            torch.save(checkpoint, partial)


class _ProgressOnStderr(TQDMProgressBar):
    def __init__(self) -> None:
        super().__init__(refresh_rate=1 if sys.stderr.isatty() else 50)

    def init_train_tqdm(self) -> Any:
        with redirect_stdout(sys.stderr):
            return super().init_train_tqdm()

    def init_validation_tqdm(self) -> Any:
        with redirect_stdout(sys.stderr):
            return super().init_validation_tqdm()
