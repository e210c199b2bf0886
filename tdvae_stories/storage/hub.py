"""Load the Hugging Face models that ours are built on, by name and revision."""

import hashlib
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import errors, hf_hub_download, snapshot_download, try_to_load_from_cache
from tqdm import tqdm

BaseModel = Any
"""A model of transformers."""
Tokenizer = Any

LOADING = threading.RLock()
"""The lock around loading. transformers changes global state as it loads, so two loads at once corrupt that state."""
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")


@dataclass(frozen=True)
class Hub:
    """How to reach the Hugging Face Hub. The fields are those of transformers' `from_pretrained`."""

    token: str | bool | None = field(default=None, repr=False)
    cache_dir: str | Path | None = None
    local_files_only: bool = False

    def load_model(
        self, name: str, kind: str = "AutoModelForCausalLM", revision: str | None = None, **options: Any
    ) -> BaseModel:
        """Load a Hub id or a folder as transformers' class `kind`. `revision` is one that `revision_of` gave."""
        import transformers

        if not _is_folder(name):
            self._download(name, revision)
        elif revision and revision != (found := self.revision_of(name)):
            raise ValueError(
                f"the weights in {name} have changed since the model on top of them was trained ({revision}, now "
                f"{found}); put them back, or set that revision to null"
            )
        # Hub kernels are code that would be fetched and run in the middle of training.
        options = {"dtype": torch.float32, "use_safetensors": True, "use_kernels": False} | vars(self) | options
        with _loading(name), torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            return getattr(transformers, kind).from_pretrained(name, revision=revision, **options)

    def load_tokenizer(self, name: str, revision: str | None = None) -> Tokenizer:
        from transformers import AutoTokenizer

        with _loading(name):
            tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, **vars(self))
            if len(tokenizer) <= len(set(tokenizer.all_special_ids)):  # transformers builds an empty one in silence
                raise ValueError("it has no tokenizer files, such as tokenizer.json")
            return tokenizer

    def load_architecture(self, name: str, revision: str | None = None) -> Any:
        """Load the model's transformers config, without its weights."""
        from transformers import AutoConfig

        with _loading(name):
            return AutoConfig.from_pretrained(name, revision=revision, **vars(self))

    def revision_of(self, name: str) -> str:
        """Identify the weights that go by this name: a Hub model's commit, or a hash of a folder's files."""
        if not _is_folder(name):
            with _loading(name):
                return Path(hf_hub_download(name, "config.json", **vars(self))).parent.name
        digest = hashlib.sha256()
        for path in sorted(Path(name).glob("*.safetensors")):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return f"sha256-{digest.hexdigest()[:16]}"

    def _download(self, name: str, revision: str | None) -> None:
        """Fetch weights that are not cached, with their size and a progress bar, which `_loading` would hide."""
        cached = (try_to_load_from_cache(name, file, self.cache_dir, revision) for file in _WEIGHTS)
        if self.local_files_only or any(isinstance(path, str) for path in cached):
            return
        options: dict[str, Any] = {"revision": revision, **vars(self)}
        try:
            files = snapshot_download(
                name, allow_patterns="model*.safetensors", dry_run=True, tqdm_class=_NoBar, **options
            )
            if wanted := [file for file in files if file.will_download]:
                size = tqdm.format_sizeof(sum(file.file_size or 0 for file in wanted), "B")
                print(f"Downloading {name}: {size}, this time only", file=sys.stderr)
            for file in wanted:
                hf_hub_download(name, file.filename, **options)
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot load the base model {name!r}: {hub_problem(error)}") from error


HUB = Hub()
"""The Hub with the user's own login and cache."""


def portable_name(name: str) -> str:
    """Return a base model's Hub id, or its folder as an absolute path."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def relocated(config: Any, base_model: str | Path | None) -> Any:
    """Return settings with `name` and `revision`, pointed at `base_model` if that is given.

    A folder is checked against the hash of the folder that the model was trained on. A commit says nothing of one.
    """
    if base_model is None:
        return config
    name = portable_name(os.path.expanduser(base_model))  # noqa: PTH111  (a Hub id is no path)
    is_comparable = _is_folder(name) == (config.revision or "").startswith("sha256-")
    return replace(config, name=name, revision=config.revision if is_comparable else None)


def hub_problem(error: BaseException) -> str:
    """Say in a clause why the Hub gave no model."""
    cause: BaseException | None = error
    while cause is not None:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, errors.GatedRepoError) or status == 403:
            return "the Hub refuses access to it: it is gated, so accept its terms and run `hf auth login`"
        if isinstance(cause, errors.RevisionNotFoundError):
            return "that revision of it was not found on the Hub"
        if status in (401, 404):
            return "it was not found on the Hub; if it is private, run `hf auth login`"
        cause = cause.__cause__
    return "it is not in the cache, and the Hub is unreachable or switched off"


def _is_folder(name: str) -> bool:
    """Tell a folder from a Hub id. What can be neither is an error."""
    if not Path(name).is_dir() and not re.fullmatch(r"(?:\w[\w.-]*/)?\w[\w.-]*", name):
        raise ValueError(
            f"cannot load the base model {name!r}: there is no such folder. If a saved model's base has moved, say "
            "where with base_model= or --base-model"
        )
    return Path(name).is_dir()


class _NoBar(tqdm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Allow one load at a time, keep it quiet, and turn any failure into a line that names the model."""
    from transformers.utils import logging

    is_folder = _is_folder(name)
    with LOADING:
        bars_were_on = logging.is_progress_bar_enabled()
        verbosity = logging.get_verbosity()
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        try:
            yield
        except (OSError, ValueError) as error:
            cause = hub_problem(error) if isinstance(error, OSError) and not is_folder else str(error).splitlines()[0]
            raise ValueError(f"cannot load the base model {name!r}: {cause}") from error
        finally:
            logging.set_verbosity(verbosity)
            if bars_were_on:
                logging.enable_progress_bar()
