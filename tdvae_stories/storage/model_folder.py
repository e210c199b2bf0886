"""A saved model of any kind: `config.json`, the files that it names, and a model card.

Those files are named by their content and `config.json` is replaced last, so at every moment of a save the folder
holds a whole model: the old one or the new.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from filelock import FileLock
from huggingface_hub import snapshot_download
from torch import Tensor

from tdvae_stories.storage.hub import HUB, Hub, hub_problem
from tdvae_stories.storage.model_card import write_card
from tdvae_stories.storage.outputs import NAMED_BY_HASH, Output
from tdvae_stories.storage.versions import Format

BUNDLED = Path(__file__).parents[1] / "pretrained"
_SCALES = ":scales"
_LARGE = 4096  # weights
_NAMED_BY_CONTENT = re.compile(r"(weights|tokenizer)-[0-9a-f]{12}\.(safetensors|json)")


@dataclass(frozen=True)
class FolderFormat:
    name: str
    versions: Format
    holds: str
    """What such a folder holds, in words for messages, such as "a story model"."""
    bundled: Collection[str]
    """The names of the bundled models' folders."""

    @property
    def manifest(self) -> Output:
        """The folder's `config.json`."""
        return Output(f"the settings of {self.holds}", rb'\W*"format":\s*"%b"' % re.escape(self.name.encode()))

    def save(self, folder: Path, settings: Mapping[str, Any], files: Mapping[str, bytes], card: str) -> None:
        """Write a model into `folder`. Each key of `files` is a role and a suffix, such as weights.safetensors."""
        self.manifest.check(folder / "config.json")
        folder.mkdir(parents=True, exist_ok=True)
        # Without the lock, one save would delete the weights that another is about to name.
        with FileLock(folder / ".lock"):
            names = {}
            for file, content in files.items():
                role, suffix = file.split(".")
                names[role] = f"{role}-{_digest(content)}.{suffix}"
                NAMED_BY_HASH.write(folder / names[role], content)
            write_card(folder / "README.md", card)
            manifest = {"format": self.name, "format_version": self.versions.version, **settings, "files": names}
            self.manifest.write(folder / "config.json", json.dumps(manifest, indent=2) + "\n")
            for path in folder.iterdir():
                if _NAMED_BY_CONTENT.fullmatch(path.name) and path.name not in names.values():
                    path.unlink(missing_ok=True)

    @contextmanager
    def opened(
        self, source: str | Path, revision: str | None = None, hub: Hub = HUB
    ) -> Iterator[tuple[dict[str, Any], dict[str, Path]]]:
        """Yield the manifest, and the files by role. An error in the block is reported with the folder's name."""
        folder = self._locate(source, revision, hub)
        try:
            manifest = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
            if not isinstance(manifest, dict) or manifest.get("format") != self.name:
                raise ValueError(f"its config.json is not {self.holds}'s")
            manifest = self.versions.upgraded(manifest, manifest["format_version"])
            with torch.random.fork_rng(devices=[]):  # the random weights are replaced, so leave the caller's seed alone
                yield manifest, {role: folder / Path(name).name for role, name in manifest["files"].items()}
        except json.JSONDecodeError as error:
            raise ValueError(f"cannot load the model in {folder}: its config.json is damaged ({error})") from error
        except KeyError as error:
            raise ValueError(f"cannot load the model in {folder}: its config.json lacks {error}") from error
        except safetensors.SafetensorError as error:
            raise ValueError(f"cannot load the model in {folder}: its weights file is damaged ({error})") from error
        except (ValueError, OSError) as error:
            raise ValueError(f"cannot load the model in {folder}: {error}") from error

    def _locate(self, source: str | Path, revision: str | None, hub: Hub) -> Path:
        folder = Path(source).expanduser()
        if isinstance(source, str) and source in self.bundled and not (folder / "config.json").exists():
            return BUNDLED / source
        if folder.is_dir():
            return folder
        if folder.exists():
            raise ValueError(
                f"{source} is a file, and a model is a folder; `tdvae-stories export` converts a checkpoint"
            )
        if isinstance(source, Path) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) or folder.parent.exists():
            raise FileNotFoundError(f"no such model folder: {source}")
        try:
            files = ["config.json", "weights-*", "tokenizer-*"]
            return Path(snapshot_download(source, revision=revision, allow_patterns=files, **vars(hub)))
        except (OSError, ValueError) as error:
            raise FileNotFoundError(f"{source} is not a folder, and {hub_problem(error)}") from error


def read_weights(path: Path) -> dict[str, Tensor]:
    content = path.read_bytes()
    if _NAMED_BY_CONTENT.fullmatch(path.name) and _digest(content) not in path.name:
        raise ValueError(f"its weights file is damaged: {path.name} does not match the hash in its name")
    weights = safetensors.torch.load(content)
    for name in [name.removesuffix(_SCALES) for name in weights if name.endswith(_SCALES)]:
        weights[name] = weights[name] * weights.pop(name + _SCALES)
    return weights


def weights_file(weights: Mapping[str, Tensor], half: bool) -> dict[str, bytes]:
    # Copies, because cuDNN makes an LSTM's weights views of one buffer, which safetensors refuses.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in weights.items()}
    if half:
        # A variance is the difference of two moments, which 16 bits could wipe out.
        exact = [name for name in copies if "moments" in name or name.endswith(_SCALES)]
        copies |= {name: it.half() for name, it in copies.items() if it.is_floating_point() and name not in exact}
    if broken := [name for name, tensor in copies.items() if not tensor.isfinite().all()]:
        raise FloatingPointError(f"the model is not saved, because {broken[0]} is not finite")
    return {"weights.safetensors": safetensors.torch.save(copies)}


def in_eight_bits(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Round the large matrices to 8 bits, with a scale for each row (or column, if narrow) for `read_weights`."""
    rounded = dict(weights)
    for name, matrix in weights.items():
        if matrix.dim() == 2 and matrix.is_floating_point() and min(matrix.shape) > 2 and matrix.numel() >= _LARGE:
            along = int(matrix.shape[1] >= matrix.shape[0] / 8)
            rounded[name + _SCALES] = scales = matrix.float().abs().amax(along, keepdim=True).clamp(min=1e-12) / 127
            rounded[name] = (matrix / scales).round().to(torch.int8)
    return rounded


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
