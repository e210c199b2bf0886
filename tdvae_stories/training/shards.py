"""The outputs of frozen layers for a corpus's blocks, computed once and kept on disk.

That can take hours, so it is kept in shards that are named by their sentences. A run that is killed keeps its whole
shards, ranks share the work, and a larger sample of a corpus reuses the shards of a smaller one.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.torch
from torch import Tensor

from tdvae_stories.report.progress import track
from tdvae_stories.training.arrow_cache import MappedRows, cache_path, write_once
from tdvae_stories.training.corpus import Corpus

Tensors = dict[str, Tensor]
Blocks = list[list[str]]

_SCHEMA = pa.schema({"tensors": pa.large_binary()})
_SHARD_SENTENCES = 2000
_open_shard = lru_cache(64)(MappedRows)  # for the whole process, since each holds a file descriptor


@dataclass(frozen=True)
class Feature:
    name: str
    depends_on: Any
    """All that decides the feature's values, besides the sentences. It must be serialisable as JSON."""
    compute: Callable[[Blocks], Iterable[Tensors]]
    """The function that computes the tensors of each block of a shard."""

    def path(self, folder: Path, blocks: Blocks) -> Path:
        return cache_path(folder, self.name, [self.depends_on, blocks])

    def stored(self, folder: Path, blocks: Blocks) -> list[Tensors]:
        """Read the shard of just these blocks, or return nothing if it is not on disk."""
        path = self.path(folder, blocks)
        return [_read(path, place) for place in range(len(blocks))] if path.exists() else []


class Shards:
    """A feature of some of a corpus's rows. It computes those that are not on disk yet."""

    def __init__(self, corpus: Corpus, rows: np.ndarray, feature: Feature) -> None:
        def blocks(shard: list[int]) -> Blocks:
            return [corpus[row].sentences for row in shard]

        def packed(shard: list[int]) -> Iterator[dict[str, bytes]]:
            for tensors in feature.compute(blocks(shard)):
                yield {"tensors": safetensors.torch.save({name: t.cpu().contiguous() for name, t in tensors.items()})}

        numbers = corpus.lengths[rows].cumsum() // _SHARD_SENTENCES
        groups = (rows[numbers == number].tolist() for number in np.unique(numbers))
        shards = [(feature.path(corpus.path.parent, blocks(shard)), shard) for shard in groups]
        for wait in (False, True):  # first the shards that no other rank is at
            for path, shard in track([pair for pair in shards if not pair[0].exists()], f"Computing {feature.name}"):
                write_once(path, _SCHEMA, partial(packed, shard), wait)
        self._places = {row: (path, place) for path, shard in shards for place, row in enumerate(shard)}

    def __getitem__(self, row: int) -> Tensors:
        return _read(*self._places[row])


def _read(path: Path, place: int) -> Tensors:
    return safetensors.torch.load(_open_shard(path).cell(place, "tensors").as_py())
