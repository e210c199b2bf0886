"""Limits on what a packed file may unpack to, so that a small file cannot fill the memory."""

import gzip
import io
from pathlib import Path
from typing import Any, BinaryIO

MEGABYTE = 2**20
# Prose packs about 3 to 1, so a ratio leaves room for a corpus of any size.
_ALWAYS_ALLOWED = 32 * MEGABYTE
_LARGEST_RATIO = 100


def check_unpacked_size(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(_ALWAYS_ALLOWED, _LARGEST_RATIO * packed):
        raise ValueError(
            f"{path} unpacks to over {_ALWAYS_ALLOWED // MEGABYTE} MB and over {_LARGEST_RATIO} times its size; "
            "if you trust it, pass its text unpacked"
        )


class GzipStream(io.RawIOBase):
    """The bytes in a gzip file, held to the limit as they are read."""

    def __init__(self, path: Path, packed: BinaryIO) -> None:
        self._path, self._packed, self._unpacked = path, packed, gzip.GzipFile(fileobj=packed)
        # Unpacking is far quicker than splitting, so a look ahead refuses most such files at once.
        while packed.tell() < MEGABYTE // 2 and self.read(MEGABYTE):
            pass
        self._unpacked.seek(0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._unpacked.readinto(buffer)
        check_unpacked_size(self._path, self._packed.tell(), self._unpacked.tell())
        return size
