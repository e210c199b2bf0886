"""An on-disk cache of results, so that a long benchmark can resume and every scorer sees the same stories."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tdvae_stories.storage import outputs
from tdvae_stories.storage.versions import JOURNAL


class Journal:
    """A cache of JSON values, each appended to a JSON Lines file when computed. Without a folder it is in memory."""

    def __init__(self, folder: str | Path | None, name: str) -> None:
        self._path = None if folder is None else Path(folder) / f"{name}.jsonl"
        self._values: dict[str, Any] = {}
        if self._path and self._path.exists():
            outputs.JOURNAL.check(self._path)
            self._load(self._path)

    def get(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Return the cached value, computing it if needed. `key` is JSON, and holds all that the value depends on."""
        return self.get_many([key], lambda _: [compute()])[0]

    def get_many(self, keys: list[Any], compute: Callable[[list[int]], list[Any]]) -> list[Any]:
        """Return the value of each key. `compute` is called once, with the indices of the keys that are not cached."""
        digests = [hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32] for key in keys]
        missing = [index for index, digest in enumerate(digests) if digest not in self._values]
        for index, value in zip(missing, compute(missing) if missing else [], strict=True):
            self._store(digests[index], value)
        return [self._values[digest] for digest in digests]

    def _store(self, digest: str, value: Any) -> None:
        self._values[digest] = value
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                # The line end comes first, to close a line that a killed run left open.
                file.write("\n" + json.dumps({"format_version": JOURNAL.version, "key": digest, "value": value}))

    def _load(self, path: Path) -> None:
        for line in path.read_text(encoding="utf-8").splitlines():
            try:
                record = json.loads(line)
            except json.JSONDecodeError:
                continue  # cut short by a kill, and so computed again
            if not isinstance(record, dict) or not {"format_version", "key", "value"} <= record.keys():
                raise ValueError(f"{path} is not a benchmark journal")
            record = JOURNAL.upgraded(record, record["format_version"], str(path))
            self._values[record["key"]] = record["value"]
