"""A bounded folder of tensors, which only someone who has their keys can read."""

import hashlib
import hmac
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.torch
from torch import Tensor

from tdvae_stories.storage.outputs import NAMED_BY_HASH

_SUFFIX = ".cached"
_SEAL_BYTES = 32
MOST_BYTES = 2**29


class DiskCache:
    """An entry is encrypted by its key, which is made from the text: a sentence can be decoded from its vector.

    Whatever goes wrong with the folder or with a file only makes a miss.
    """

    def __init__(self, folder: Path, most_bytes: int = MOST_BYTES) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._unchecked = most_bytes  # bytes written since the size was last checked

    def get(self, key: bytes) -> dict[str, Tensor] | None:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            seal = content[:_SEAL_BYTES]
            plain = _scrambled(key + seal, content[_SEAL_BYTES:])
            if hmac.digest(key, plain, "sha256") == seal:
                os.utime(self._path(key))
                return safetensors.torch.load(plain)
        return None

    def put(self, key: bytes, tensors: dict[str, Tensor]) -> None:
        plain = safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})
        seal = hmac.digest(key, plain, "sha256")
        with suppress(OSError, ValueError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            self._unchecked += len(plain)
            if self._unchecked > self._most_bytes / 8:
                self._evict()
            NAMED_BY_HASH.write(self._path(key), seal + _scrambled(key + seal, plain))

    def _evict(self) -> None:
        """Delete the entries that were used least lately, to leave room for what is written until the next check."""
        self._unchecked = 0
        room = self._most_bytes * 3 / 4
        entries = [(path.stat(), path) for path in self._folder.glob(f"*{_SUFFIX}*")]  # killed writes too
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if (room := room - status.st_size) < 0:
                path.unlink(missing_ok=True)

    def _path(self, key: bytes) -> Path:
        return self._folder / (hashlib.sha256(key).hexdigest()[:32] + _SUFFIX)


def _scrambled(secret: bytes, content: bytes) -> bytes:
    stream = hashlib.shake_256(secret).digest(len(content))
    return (np.frombuffer(content, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()
