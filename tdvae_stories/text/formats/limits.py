"""Limit what a file may unpack to, so that a small file cannot fill the memory or take minutes to read."""

import gzip
import io
import os
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

MEGABYTE = 2**20
# Prose packs about 3 to 1, so a ratio leaves room for a corpus of any size.
_ALWAYS_ALLOWED = MEGABYTE
_LARGEST_RATIO = 30
_LOOK_AHEAD = 256 * MEGABYTE
_MOST_TAGS = 2_000_000


def check_unpacked_size(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(_ALWAYS_ALLOWED, _LARGEST_RATIO * packed):
        raise ValueError(
            f"{path} unpacks to over {_ALWAYS_ALLOWED // MEGABYTE} MB and over {_LARGEST_RATIO} times its size; "
            "if you trust it, pass its text unpacked"
        )


def count_tags(markup: bytes) -> int:
    """Return an upper bound on the number of tags and attributes in HTML or XML, without parsing it."""
    return markup.count(b"<") + markup.count(b"=")


def check_tag_count(path: Path, count: int) -> None:
    if count > _MOST_TAGS:
        raise ValueError(f"{path} has over {_MOST_TAGS:,} tags and attributes; save it as plain text, or in chapters")


def open_gzip(path: Path, packed: BinaryIO) -> BinaryIO:
    """Return the bytes in a gzip file, which are held to the limit as they are read."""
    status = os.fstat(packed.fileno())
    _look_ahead(path, status.st_size, status.st_mtime_ns)
    return io.BufferedReader(_GzipStream(path, packed))


@lru_cache(maxsize=8)
def _look_ahead(path: Path, size: int, changed: int) -> None:
    """Unpack the start of each version of a file once. That is far quicker than splitting, so a refusal comes early."""
    with path.open("rb") as packed:
        stream = _GzipStream(path, packed)
        for _ in range(_LOOK_AHEAD // MEGABYTE):
            if not stream.read(MEGABYTE):
                return


class _GzipStream(io.RawIOBase):
    def __init__(self, path: Path, packed: BinaryIO) -> None:
        self._path = path
        self._packed = packed
        self._unpacked = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._unpacked.readinto(buffer)
        check_unpacked_size(self._path, self._packed.tell(), self._unpacked.tell())
        return size
