"""What frozen layers make of a corpus, computed once: token states, or a frozen encoder's vectors.

They can take hours, so they are kept in shards that are named by their sentences. A run that is killed keeps its whole
shards, ranks share the work, and a longer prefix of a corpus reuses the shards of a shorter one.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from tdvae_stories.models.encoders.quick_thoughts import QuickThoughts
from tdvae_stories.models.precision import inference
from tdvae_stories.models.stack import Stack
from tdvae_stories.report.progress import track
from tdvae_stories.training.arrow_cache import MappedRows, cache_path, write_once
from tdvae_stories.training.corpus import Corpus

_SCHEMA = pa.schema({"values": pa.large_list(pa.float16()), "sizes": pa.list_(pa.int32())})
_SHARD_SENTENCES = 4000
_OPEN_SHARDS = 200  # each holds a file descriptor


class Features:
    """The `kind` (states or vectors) of some of a corpus's rows. It computes those that are not on disk yet."""

    def __init__(self, corpus: Corpus, rows: np.ndarray, model: Stack, kind: str) -> None:
        self._corpus, self._model = corpus, model
        self._fingerprints = {"vectors": model.vectors_fingerprint(), "states": model.states_fingerprint()}
        numbers = corpus.lengths[rows].cumsum() // _SHARD_SENTENCES
        shards = {self._path(kind, shard): shard for number in np.unique(numbers) for shard in [rows[numbers == number]]}
        for wait in (False, True):  # first the shards that no other rank is at
            for path in track([path for path in shards if not path.exists()], f"Computing {kind}"):
                write_once(path, _SCHEMA, partial(self._computed, kind, shards[path]), wait)
        self._places = {row: (path, at) for path, shard in shards.items() for at, row in enumerate(shard.tolist())}
        self._open = lru_cache(_OPEN_SHARDS)(MappedRows)

    def __getitem__(self, row: int) -> list[Tensor]:
        """For each sentence of a block: its states [T, H], or its vector [1, E]."""
        path, place = self._places[row]
        return _read(self._open(path), place)

    def _path(self, kind: str, rows: np.ndarray) -> Path:
        sentences = [self._corpus[row].sentences for row in rows.tolist()]
        return cache_path(str(self._corpus.path.parent), kind, [self._fingerprints[kind], sentences])

    def _computed(self, kind: str, rows: np.ndarray) -> Iterator[dict[str, Any]]:
        model, blocks = self._model, [self._corpus[row].sentences for row in rows.tolist()]
        sentences, encoder = list(chain.from_iterable(blocks)), model.encoder
        with inference(model):
            if isinstance(encoder, QuickThoughts) and kind == "states":
                features = iter(encoder.source(sentences))
            elif isinstance(encoder, QuickThoughts) and (path := self._path("states", rows)).exists():
                shard = MappedRows(path)
                states = [tensor.to(model.device) for place in range(len(rows)) for tensor in _read(shard, place)]
                features = iter(encoder.standardise(encoder.pool(states))[:, None])
            else:
                features = iter(model.embed(sentences)[:, None])
        for block in blocks:
            tensors = list(islice(features, len(block)))
            yield {"values": torch.cat(tensors).flatten().half().cpu().numpy(), "sizes": list(map(len, tensors))}


def _read(shard: MappedRows, place: int) -> list[Tensor]:
    sizes = shard.cell(place, "sizes").as_py()
    values = torch.from_numpy(shard.cell(place, "values").values.to_numpy().copy())
    return list(values.view(sum(sizes), -1).split(sizes))
