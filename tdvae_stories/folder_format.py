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
from huggingface_hub import snapshot_download
from torch import Tensor

from tdvae_stories.durable import replacing

BUNDLED = Path(__file__).parent / "pretrained"
_NAMED_BY_CONTENT = re.compile(r"(weights|tokenizer)-[0-9a-f]{12}\.(safetensors|json)")


@dataclass(frozen=True)
class FolderFormat:
    name: str
    version: int
    holds: str
    """For messages, such as "a story model"."""
    bundled: Collection[str]

    def save(self, folder: Path, settings: Mapping[str, Any], files: Mapping[str, bytes], card: str) -> None:
        """`files` are named by role, such as weights.safetensors."""
        manifest_path = folder / "config.json"
        if manifest_path.exists() and f'"{self.name}"' not in manifest_path.read_text("utf-8", errors="replace"):
            raise ValueError(f"{folder} holds the config.json of another program or kind of model; choose another")
        names = {}
        for file, content in files.items():
            role, suffix = file.split(".")
            names[role] = f"{role}-{hashlib.sha256(content).hexdigest()[:12]}.{suffix}"
            _write(folder / names[role], content)
        if not (folder / "README.md").exists():
            _write(folder / "README.md", card.encode())
        manifest = {"format": self.name, "format_version": self.version, **settings, "files": names}
        _write(manifest_path, (json.dumps(manifest, indent=2) + "\n").encode())
        for path in folder.iterdir():
            if _NAMED_BY_CONTENT.fullmatch(path.name) and path.name not in names.values():
                path.unlink()

    @contextmanager
    def opened(self, source: str | Path) -> Iterator[tuple[dict[str, Any], dict[str, Path]]]:
        """Yields the manifest and the files by role. What goes wrong in the block is reported with the folder."""
        folder = self._locate(source)
        try:
            manifest = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
            if not isinstance(manifest, dict) or manifest.get("format") != self.name:
                raise ValueError(f"its config.json is not {self.holds}'s")
            if (version := manifest["format_version"]) != self.version:
                raise ValueError(f"it has format version {version}, and this release reads {self.version}")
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

    def _locate(self, source: str | Path) -> Path:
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
            return Path(snapshot_download(source, allow_patterns=["config.json", "weights-*", "tokenizer-*"]))
        except (OSError, ValueError) as error:
            raise FileNotFoundError(
                f"{source} is not a folder, and the Hub did not give a model of that name"
            ) from error


def weights_file(weights: Mapping[str, Tensor], half: bool) -> dict[str, bytes]:
    # Copies, because cuDNN makes an LSTM's weights views of one buffer, which safetensors refuses.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in weights.items()}
    if half:
        copies = {name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in copies.items()}
    return {"weights.safetensors": safetensors.torch.save(copies)}


def portable_name(name: str) -> str:
    """A base model's Hub id, or its folder as it is found from any other."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
