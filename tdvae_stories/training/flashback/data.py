"""The Lightning data module for storylines."""

import json
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from tdvae_stories.storylines.storyline_file import PlannedStory, read_storylines
from tdvae_stories.text.formats.readers import story_files
from tdvae_stories.training.arrow_cache import MappedRows, cache_path, write_once
from tdvae_stories.training.corpus import content_hash
from tdvae_stories.training.examples import ExampleDataModule, Pool
from tdvae_stories.training.flashback.config import FlashbackConfig

_SCHEMA = pa.schema({"record": pa.string(), "length": pa.int32(), "has_flashback": pa.int8(), "held_out": pa.int8()})


class FlashbackDataModule(ExampleDataModule):
    """Batches from files that `tdvae-stories storylines` wrote. Their test split is never read."""

    def __init__(self, config: FlashbackConfig, storylines: Sequence[str | Path] | str | Path) -> None:
        super().__init__(config, config.data.flashback_share)
        paths = [storylines] if isinstance(storylines, str | Path) else storylines
        self._files = [file for path in paths for file in story_files(path)]
        if not self._files:
            raise ValueError("give at least one file of storylines to train on")

    def content_hashes(self) -> list[str]:
        return list(map(content_hash, self._files))

    def prepare_data(self) -> None:
        self._cached()

    def setup(self, stage: str) -> None:
        rows = MappedRows(self._cached())
        self.pool = Pool(
            lambda row: PlannedStory.from_record(json.loads(rows.cell(row, "record").as_py())),
            lengths=rows.column("length"),
            is_rare=rows.column("has_flashback") > 0,
            is_held_out=rows.column("held_out") > 0,
        )

    def _cached(self) -> Path:
        path = cache_path(self.config.data.cache_dir, "storylines", [self.content_hashes(), self.config.data.max_words])
        write_once(path, _SCHEMA, self._rows)
        return path

    def _rows(self) -> Iterator[dict[str, Any]]:
        is_empty = True
        for whole in (story for file in self._files for story in read_storylines(file) if story.split != "test"):
            words = accumulate(len(sentence.split()) for sentence in whole.sentences)
            if (count := sum(total <= self.config.data.max_words for total in words)) < 2:
                continue
            story = whole.first(count)
            is_empty = False
            yield {
                "record": json.dumps(story.to_record()),
                "length": len(story.request.text) + sum(map(len, story.sentences)),
                "has_flashback": int("after" in story.storyline.order),
                "held_out": int(story.split == "validation"),
            }
        if is_empty:
            raise ValueError(f"{self._files[0]} holds no story of two sentences or more to train on")
