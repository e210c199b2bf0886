"""The one way that the package writes a file: atomically, and never over a file of another kind."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

_SIGNATURE_BYTES = 2**16
_ABANDONED_AFTER = 24 * 3600  # seconds


@dataclass(frozen=True)
class Output:
    """A kind of file that the package writes. It replaces only a file that starts as its own files do."""

    name: str
    signature: bytes | None = None
    """A pattern that matches the start of such a file. Without one, no file is ever replaced."""

    def check(self, path: Path) -> None:
        """Raise a ValueError if writing to `path` would destroy something else. Call it before any long work."""
        if not path.exists():
            return
        if self.signature is None:
            raise ValueError(f"{path} would be overwritten; {self.name} needs a name that does not exist yet")
        if path.is_file():
            with path.open("rb") as file:
                if re.match(self.signature, file.read(_SIGNATURE_BYTES), re.DOTALL):
                    return
        raise ValueError(f"{path} would be overwritten, and is not {self.name} of this package; choose another name")

    def write(self, path: Path, content: str | bytes) -> None:
        with self.replacing(path) as partial:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """Yield a temporary path, which becomes `path` if the block succeeds. Any number may write at once."""
        self.check(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{uuid4().hex[:8]}.partial")
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            self.check(path)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


PAGE = Output("a page", rb"<!doctype html>\n.*\n<body>\n<style>\n\.tdvae ")
TABLES = {
    "md": Output("a table", rb"<!-- tdvae_stories -->"),
    "tex": Output("a table", rb"% tdvae_stories"),
    "csv": Output("a table", rb'"row","minus","task",'),
    "json": Output("a table", rb'\{\n "means": '),
}
JOURNAL = Output("a benchmark journal", rb'\Z|\n\{"format_version": \d+, "key": ')
CHECKPOINT = Output("a checkpoint", rb"PK.{28}[^/]*/data\.pkl")
RUN_RECORD = Output("a run's record", rb'\{\s*"format_version": \d+,\s*"data": ')
RUN_SETTINGS = Output("a run's settings", rb"(?:backbone|model):\n.*\nformat_version: \d")
DISMISSALS = Output("a list of dismissed findings", rb'\{\s*"format_version": \d+,\s*"dismissed": ')
STORYLINES = Output("a file of storylines")  # users edit them
STUDY = Output("a study")  # its answers cannot be read without its own key
NAMED_BY_HASH = Output("a file that is named by a hash", rb"")


def check_tables(stem: Path) -> None:
    for suffix, table in TABLES.items():
        table.check(stem.with_name(f"{stem.name}.{suffix}"))


def remove_partials(path: Path, older_than: float = _ABANDONED_AFTER) -> None:
    """Delete the temporary files of killed writes to `path`. A recent one may be in use on another node."""
    for partial in path.parent.glob(".*.partial"):
        with suppress(FileNotFoundError):
            if partial.name.startswith(f".{path.name}.") and time.time() - partial.stat().st_mtime >= older_than:
                partial.unlink()
