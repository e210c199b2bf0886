"""A corpus, split into sentences and tokenised once, as blocks on disk."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tdvae_stories.config import DataConfig
from tdvae_stories.models.causal_lm import Tokenizer, tokenise
from tdvae_stories.models.ragged import Tokens
from tdvae_stories.progress import track
from tdvae_stories.text import Story, read_stories
from tdvae_stories.text.files import TextFile
from tdvae_stories.text.formats import prompts_path
from tdvae_stories.text.pairs import LABELS, read_pairs
from tdvae_stories.text.readers import story_files
from tdvae_stories.text.splits import SPLITS, HeldOut, split_of
from tdvae_stories.training.arrow_cache import MappedRows, cache_path, write_once

_TEXT_RULES_VERSION = 1  # raise it when the normaliser or the splitter changes, to rebuild caches
_SCHEMA = pa.schema(
    {
        "sentences": pa.list_(pa.list_(pa.int32())),
        "length": pa.int32(),
        "split": pa.int8(),
        "ends_story": pa.bool_(),
        "label": pa.int8(),
    }
)


@dataclass(frozen=True)
class Block:
    """Consecutive sentences of one story, or the two sentences of a labelled pair."""

    sentences: list[Tokens]
    ends_story: bool = False
    label: int | None = None


class Corpus:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._rows = MappedRows(path)
        self.lengths = self._rows.column("length")
        self._splits = self._rows.column("split")

    def __getitem__(self, row: int) -> Block:
        return Block(*(self._rows.cell(row, column).as_py() for column in ("sentences", "ends_story", "label")))

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self._splits == SPLITS.index(split))


def prepare_stories(source: Path, config: DataConfig, tokenizer: Tokenizer) -> Path:
    """Build the cache unless it is there already, and say where it is."""
    settings = [config.format, config.max_stories, config.block_sentences, list(map(_content_hash, config.exclude))]
    path = _path(source, config, tokenizer, settings)
    write_once(path, _SCHEMA, lambda: _with_training_rows(source, _story_rows(source, config, tokenizer)))
    return path


def prepare_pairs(source: Path, config: DataConfig, tokenizer: Tokenizer) -> Path:
    path = _path(source, config, tokenizer, "pairs")
    write_once(path, _SCHEMA, lambda: _with_training_rows(source, _pair_rows(source, config, tokenizer)))
    return path


def _story_rows(source: Path, config: DataConfig, tokenizer: Tokenizer) -> Iterator[dict[str, Any]]:
    held_out = HeldOut(chain.from_iterable(read_stories(path, encoding=config.encoding) for path in config.exclude))
    stories = islice(read_stories(source, format=config.format, encoding=config.encoding), config.max_stories)
    for story in track(stories, f"Reading {source.name}"):
        if story in held_out:
            continue
        split, length = SPLITS.index(split_of(story, config.split_seed)), len(story.sentences)
        blocks = math.ceil(length / config.block_sentences)
        for start, end in pairwise(length * index // blocks for index in range(blocks + 1)):
            if end - start > 1:  # a lone sentence has no neighbour to learn from
                sentences = tokenise(tokenizer, story.sentences[start:end])
                yield {"sentences": sentences, "length": end - start, "split": split, "ends_story": end == length}


def _pair_rows(source: Path, config: DataConfig, tokenizer: Tokenizer) -> Iterator[dict[str, Any]]:
    for pair in track(read_pairs(TextFile(source, config.encoding)), f"Reading {source.name}"):
        yield {
            "sentences": tokenise(tokenizer, [pair.first, pair.second]),
            "length": 2,
            "split": SPLITS.index(split_of(Story([pair.first]), config.split_seed)),
            "label": LABELS.index(pair.label),
        }


def _with_training_rows(source: Path, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A corpus so small that its hashes hold all of it out, such as one book, is trained on whole."""
    remaining = iter(rows)
    held_back: list[dict[str, Any]] = []
    for row in remaining:
        if row["split"] == 0:
            yield from chain(held_back, [row], remaining)
            return
        held_back.append(row)
    if not held_back:
        raise ValueError(f"{source} has nothing to train on: no story of two sentences or more")
    yield from (row | {"split": 0} for row in held_back)


def _path(source: Path, config: DataConfig, tokenizer: Tokenizer, settings: Any) -> Path:
    vocabulary = hashlib.sha256(str(sorted(tokenizer.get_vocab().items())).encode()).hexdigest()
    depends_on = [_TEXT_RULES_VERSION, _content_hash(source), vocabulary, config.encoding, config.split_seed, settings]
    return cache_path(config.cache_dir, source.name.partition(".")[0] or "corpus", depends_on)


def _content_hash(source: str | Path) -> str:
    files = story_files(source)
    prompts = [prompts_path(file) for file in files if ".wp_target" in file.name.lower()]
    digest = hashlib.sha256()
    for path in [*files, *filter(None, prompts)]:
        with path.open("rb") as file:
            digest.update(path.name.encode(errors="replace") + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
