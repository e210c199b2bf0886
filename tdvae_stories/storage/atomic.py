"""Write a file so that an interruption leaves the old one, or none, and never half of the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` when the block ends well. Any number may write at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_partials(path: Path) -> None:
    """Delete what killed writers of `path` left behind. The caller must hold a lock that keeps live ones out."""
    for partial in path.parent.glob(".*.partial"):
        if partial.name.startswith(f".{path.name}."):
            partial.unlink(missing_ok=True)
