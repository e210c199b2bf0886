"""What frozen layers make of a corpus, computed once: token states, or a frozen encoder's vectors."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from tdvae_stories.models.stack import Stack
from tdvae_stories.progress import track
from tdvae_stories.training.arrow_cache import MappedRows, cache_path, write_once
from tdvae_stories.training.corpus import Corpus

_SCHEMA = pa.schema({"values": pa.large_list(pa.float16()), "sizes": pa.list_(pa.int32())})
_SENTENCES_AT_ONCE = 2000


class Features:
    def __init__(self, path: Path) -> None:
        self._rows = MappedRows(path)

    def __getitem__(self, row: int) -> list[Tensor]:
        """For each sentence of a block: its states [T, H], or its vector [1, E]."""
        sizes = self._rows.cell(row, "sizes").as_py()
        values = torch.from_numpy(self._rows.cell(row, "values").values.to_numpy().copy())
        return list(values.view(sum(sizes), -1).split(sizes))


def prepare_features(corpus: Corpus, model: Stack, kind: str, device: torch.device) -> Path:
    """Build the cache of `kind` (states or vectors) unless it is there already, and say where it is."""
    parts = ("backbone", "encoder") if kind == "vectors" else ("backbone",)
    path = cache_path(str(corpus.path.parent), kind, [corpus.path.name, model.fingerprint(parts)])
    write_once(path, _SCHEMA, lambda: _rows(corpus, model, kind, device))
    return path


@torch.no_grad()
def _rows(corpus: Corpus, model: Stack, kind: str, device: torch.device) -> Iterator[dict[str, Any]]:
    model.to(device)
    unused = set(corpus.rows("test").tolist())
    # Many blocks at once, so that sentences of like length can share a batch.
    groups = min(len(corpus.lengths), 1 + corpus.lengths.sum() // _SENTENCES_AT_ONCE)
    for rows in track(np.array_split(np.arange(len(corpus.lengths)), groups), f"Computing {kind}"):
        blocks = [[] if row in unused else corpus[row].sentences for row in rows.tolist()]
        sentences = [sentence for block in blocks for sentence in block]
        features = iter(model.vectors(sentences)[:, None] if kind == "vectors" else model.backbone.states(sentences))
        for block in blocks:
            own = [next(features) for _ in block]
            values = torch.cat(own).flatten().half().cpu().numpy() if own else None
            yield {"values": values, "sizes": [len(sentence) for sentence in own]}
