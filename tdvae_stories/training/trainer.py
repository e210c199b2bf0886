"""Build the command's Lightning `Trainer` from the `trainer` section of the settings."""

import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Timer, TQDMProgressBar
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from tdvae_stories.training.checkpoints import AtomicCheckpointIO
from tdvae_stories.training.run_keeper import RunKeeper


def build_trainer(settings: dict[str, Any], folder: Path, keeper: RunKeeper) -> pl.Trainer:
    types = get_type_hints(pl.Trainer.__init__)
    for name, value in settings.items():
        if name not in types:
            raise ValueError(f"unknown setting trainer.{name}: Lightning's Trainer has no such argument")
        if not _is_of_type(value, types[name]):
            raise ValueError(f"bad setting trainer.{name}: Lightning's Trainer does not take {value!r} there")
    if re.search("spawn|fork|notebook", str(settings.get("strategy"))):
        raise ValueError(f"trainer.strategy={settings['strategy']} trains in copies of the command: use ddp")
    # Lightning would take every GPU, which multiplies the batch, or a Mac's, which is untested.
    defaults: dict[str, Any] = {"accelerator": "cuda" if torch.cuda.is_available() else "cpu", "devices": 1}
    defaults |= {"default_root_dir": folder, "logger": CSVLogger(folder, name="logs"), "log_every_n_steps": 1}
    arguments: dict[str, Any] = defaults | {"num_sanity_val_steps": 0, "enable_model_summary": False} | settings
    bars = [_ProgressOnStderr()] if settings.get("enable_progress_bar", True) else []
    try:
        # Lightning's timer counts on across starts, so a run that it stopped could never be resumed.
        if (max_time := arguments.pop("max_time", None)) is not None:
            keeper.seconds_allowed = Timer(max_time).time_remaining()
        return pl.Trainer(**arguments, callbacks=[keeper, *bars], plugins=[AtomicCheckpointIO()])
    except (MisconfigurationException, ValueError, TypeError, ImportError) as error:
        given = ", ".join(f"trainer.{name}={value}" for name, value in settings.items())
        raise ValueError(f"bad setting among {given}: {error}") from None


def _is_of_type(value: Any, hint: Any) -> bool:
    if (origin := get_origin(hint)) in (Union, UnionType):
        return any(_is_of_type(value, option) for option in get_args(hint))
    if origin is Literal:
        return value in get_args(hint)
    return isinstance(value, (int, float) if hint is float else origin or hint)


class _ProgressOnStderr(TQDMProgressBar):
    def __init__(self) -> None:
        super().__init__(refresh_rate=1 if sys.stderr.isatty() else 50)

    def init_train_tqdm(self) -> Any:
        with redirect_stdout(sys.stderr):
            return super().init_train_tqdm()

    def init_validation_tqdm(self) -> Any:
        with redirect_stdout(sys.stderr):
            return super().init_validation_tqdm()
