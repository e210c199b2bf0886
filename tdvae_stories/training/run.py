"""A training run in a folder of its own: settings, logs, a checkpoint to resume from, and the model."""

import json
import math
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from filelock import FileLock, Timeout

from tdvae_stories.storage import outputs
from tdvae_stories.storage.settings import flatten, read_layers
from tdvae_stories.storage.versions import RUN_RECORD
from tdvae_stories.training.checkpoints import read_checkpoint, stored_arguments
from tdvae_stories.training.loaders import handling
from tdvae_stories.training.loss_module import LossModule
from tdvae_stories.training.run_keeper import RunKeeper
from tdvae_stories.training.trainer import build_trainer

_MAY_CHANGE_ON_RESUME = (
    "trainer.",
    "data.cache_dir",
    "training.checkpoint_steps",
    "training.patience",
    "overridden",
    "format_version",
)
_LOCK = ".lock"


def train(
    module_class: Callable[..., LossModule], config: Any, data: Any, folder: Path, resume: bool = False
) -> dict[str, float] | None:
    """Train into `folder`, on a data module that has `content_hashes`. The first rank returns the last metrics."""
    hashes = data.content_hashes()
    checkpoint = folder / "last.ckpt"
    keeper = RunKeeper(folder, config, hashes)
    trainer = build_trainer(config.trainer, folder, keeper)
    with ExitStack() as cleanup:
        for number in (signal.SIGTERM, signal.SIGINT):  # the keeper takes them over, and they are then put back
            cleanup.enter_context(handling(number, signal.getsignal(number)))
        # Later ranks start when the first has already begun to fill the folder.
        if trainer.is_global_zero:
            cleanup.enter_context(_locked(folder))
            _check_folder(folder, config, hashes, resume)
        arguments = {"config": config}
        if resume and checkpoint.exists():
            # The checkpoint describes its model whole, so the model that the run began from may be gone, or changed.
            content = read_checkpoint(checkpoint)
            arguments = stored_arguments(content, type(config), getattr(config, "outside_classes", ()))
            arguments["config"].training.patience = config.training.patience
            keeper.saved_step = content["global_step"]
            del content
        module = module_class(**arguments)
        first_step = keeper.saved_step
        resume_from = None if keeper.saved_step is None else checkpoint
        trainer.fit(module, datamodule=data, ckpt_path=resume_from, weights_only=True)
        if not trainer.global_step:
            raise ValueError("the run took no step, so nothing was saved: see trainer.max_epochs and trainer.max_steps")
        if trainer.global_step == first_step and trainer.is_global_zero:
            reason = _why_finished(trainer, module)
            warnings.warn(f"took no step, because the run had already reached {reason}", stacklevel=2)
        if keeper.keeps_files and not (folder / "model" / "config.json").exists():
            module.model.save_pretrained(folder / "model")
    return {name: float(value) for name, value in trainer.callback_metrics.items()} if trainer.is_global_zero else None


def _why_finished(trainer: pl.Trainer, module: LossModule) -> str:
    if trainer.global_step >= trainer.max_steps >= 0:
        return f"trainer.max_steps={trainer.max_steps}"
    if module.plateau.epochs_without_gain >= (module.config.training.patience or math.inf):
        return f"training.patience={module.config.training.patience}"
    return f"trainer.max_epochs={trainer.max_epochs}"


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder until the block or the process ends. A run that fails to start leaves nothing behind."""
    is_new = not folder.exists()
    lock = FileLock(folder / _LOCK, timeout=0)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(f"another run is using {folder}: wait for it, or choose another folder") from None
    try:
        yield
    finally:
        lock.release()
        if is_new and not (folder / "run.json").exists():
            (folder / _LOCK).unlink(missing_ok=True)
            with suppress(OSError):
                folder.rmdir()


def _check_folder(folder: Path, config: Any, data_hashes: list[str], resume: bool) -> None:
    names = {path.name for path in folder.iterdir() if path.name != _LOCK and path.suffix != ".partial"}
    never_saved = "run.json" in names and names <= {"run.json", "config.yaml", "logs"}
    if names and not never_saved and not resume:
        raise ValueError(f"{folder} is not empty: pass --resume to go on with its run, or choose another folder")
    outputs.RUN_RECORD.check(folder / "run.json")
    outputs.RUN_SETTINGS.check(folder / "config.yaml")
    if not names or never_saved:
        return
    if not {"config.yaml", "last.ckpt"} <= names:
        raise ValueError(f"{folder} holds no run to resume: that needs its config.yaml and its last.ckpt")
    earlier = dict(flatten(asdict(config.merged(read_layers(folder / "config.yaml", ())))))
    for key, value in flatten(asdict(config)):
        if earlier.get(key) != value and not key.startswith(_MAY_CHANGE_ON_RESUME):
            raise ValueError(f"cannot resume {folder} with {key}={value}: it was started with {earlier.get(key)}")
    if "run.json" in names:  # the first release kept none
        record = json.loads((folder / "run.json").read_text(encoding="utf-8"))
        if RUN_RECORD.upgraded(record, record.get("format_version"), str(folder / "run.json"))["data"] != data_hashes:
            raise ValueError(f"cannot resume {folder} on these corpora: it was started on others, or they have changed")
