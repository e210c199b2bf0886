"""Rows that are computed once, kept in an Arrow file, and memory-mapped."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout
from more_itertools import chunked

from tdvae_stories.storage.outputs import NAMED_BY_HASH, remove_partials

FORMAT_VERSION = 2  # a cache is not upgraded, but built again from its source
ROWS_IN_A_CHUNK = 64


def cache_path(folder: str | Path, name: str, depends_on: Any) -> Path:
    """Return a path whose name hashes all that the content depends on, so that a change leads to a new file."""
    digest = hashlib.sha256(json.dumps(depends_on, sort_keys=True).encode()).hexdigest()[:16]
    return Path(folder).expanduser() / f"{name}-v{FORMAT_VERSION}-{digest}.arrow"


def write_once(path: Path, schema: pa.Schema, rows: Callable[[], Iterable[dict[str, Any]]], wait: bool = True) -> None:
    """Write the rows atomically, unless the file exists. If another process is writing it, `wait` or return."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout=-1 if wait else 0):
        if path.exists():
            return
        remove_partials(path)
        schema = schema.with_metadata({"format_version": str(FORMAT_VERSION)})
        # The sink is closed before the rename, which Windows refuses for an open file.
        with (
            NAMED_BY_HASH.replacing(path) as partial,
            pa.OSFile(str(partial), "wb") as sink,
            pa.ipc.new_file(sink, schema) as writer,
        ):
            for chunk in chunked(rows(), ROWS_IN_A_CHUNK):
                writer.write_batch(pa.RecordBatch.from_pylist(chunk, schema))


class MappedRows:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._reader = pa.ipc.open_file(pa.memory_map(str(path)))
        except pa.ArrowInvalid:
            raise ValueError(f"the cache file {path} is damaged; delete it and it will be built again") from None

    def cell(self, row: int, column: str) -> pa.Scalar:
        chunk, offset = divmod(row, ROWS_IN_A_CHUNK)
        return self._reader.get_batch(chunk)[column][offset]

    def column(self, name: str) -> np.ndarray:
        chunks = (self._reader.get_batch(index)[name] for index in range(self._reader.num_record_batches))
        return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in chunks])
