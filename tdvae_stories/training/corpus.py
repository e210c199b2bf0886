"""A corpus, split into sentences once, as blocks on disk."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tdvae_stories.report.progress import track
from tdvae_stories.text import Story, read_stories
from tdvae_stories.text.formats.corpora import prompts_path
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.pairs import LABELS, read_pairs
from tdvae_stories.text.formats.readers import story_files
from tdvae_stories.text.splits import SPLITS, HeldOut, rebalanced, split_of
from tdvae_stories.training.arrow_cache import MappedRows, cache_path, write_once
from tdvae_stories.training.config import DataConfig

CorpusSource = Path | list[Story]
"""A file or a folder, or stories in memory."""

_TEXT_RULES_VERSION = 3  # raise it when the normaliser or the splitter changes, to rebuild caches
_SCHEMA = pa.schema(
    {
        "sentences": pa.list_(pa.string()),
        "length": pa.int32(),
        "split": pa.int8(),
        "ends_story": pa.bool_(),
        "label": pa.int8(),
        "premise": pa.string(),
    }
)


@dataclass
class Block:
    """Consecutive sentences of one story, or the two sentences of a labelled pair."""

    sentences: list[str]
    ends_story: bool = False
    label: int | None = None
    premise: str | None = None
    """The story's prompt, if this block starts the story."""
    later: dict[int, int] = field(default_factory=dict)
    """The hints for the language model: before the sentence at each key, the one at its value is shown."""
    keywords: dict[int, tuple[list[str], bool]] = field(default_factory=dict)
    """Likewise: the keywords to show, and whether they are those of that very sentence."""
    row: int = field(default=0, compare=False, repr=False)
    """Its number in its corpus."""


class Corpus:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._rows = MappedRows(path)
        self.lengths = self._rows.column("length")
        self._splits = np.array(rebalanced(self._rows.column("split").tolist(), self.lengths.tolist()))

    def __getitem__(self, row: int) -> Block:
        cells = (self._rows.cell(row, name).as_py() for name in ("sentences", "ends_story", "label", "premise"))
        return replace(Block(*cells), row=row)

    def story_rows(self, row: int) -> range:
        """Return the rows of all the blocks of this row's story."""
        story = int(np.searchsorted(self._story_ends, row))
        return range(self._story_ends[story - 1] + 1 if story else 0, int(self._story_ends[story]) + 1)

    @cached_property
    def _story_ends(self) -> np.ndarray:
        return np.append(np.flatnonzero(self._rows.column("ends_story")), len(self.lengths) - 1)

    def rows(self, split: str, share: float | None = None) -> np.ndarray:
        """Return the rows of a split, or a random `share` of them that is a prefix of any larger share."""
        rows = np.flatnonzero(self._splits == SPLITS.index(split))
        return rows if share is None else np.random.default_rng(0).permutation(rows)[: math.ceil(share * len(rows))]

    def blocks_holding(self, sentences: int) -> int:
        """Return how many of the longest blocks hold that many sentences."""
        return sentences // int(self.lengths.max())


@dataclass(frozen=True)
class PreparedData:
    """A run's corpora, split into blocks."""

    stories: list[Corpus]
    pairs: list[Corpus]


def prepare_stories(source: CorpusSource, config: DataConfig) -> Path:
    """Build the corpus's cache unless it exists, and return its path."""
    settings = [config.format, config.max_stories, config.block_sentences, list(map(content_hash, config.exclude))]
    path = _path(source, config, settings)
    write_once(path, _SCHEMA, lambda: _not_empty(source, _story_rows(source, config)))
    return path


def prepare_pairs(source: Path, config: DataConfig) -> Path:
    path = _path(source, config, "pairs")
    write_once(path, _SCHEMA, lambda: _not_empty(source, _pair_rows(source, config)))
    return path


def content_hash(source: CorpusSource | str) -> str:
    if isinstance(source, list):
        return hashlib.sha256(ascii([(story.sentences, story.prompt) for story in source]).encode()).hexdigest()
    files = story_files(source)
    prompts = [prompts_path(file) for file in files if ".wp_target" in file.name.lower()]
    digest = hashlib.sha256()
    for path in [*files, *filter(None, prompts)]:
        with path.open("rb") as file:
            digest.update(path.name.encode(errors="replace") + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _story_rows(source: CorpusSource, config: DataConfig) -> Iterator[dict[str, Any]]:
    held_out = HeldOut(chain.from_iterable(read_stories(path, encoding=config.encoding) for path in config.exclude))
    stories = (
        source if isinstance(source, list) else read_stories(source, format=config.format, encoding=config.encoding)
    )
    for story in track(islice(stories, config.max_stories), f"Reading {corpus_name(source)}"):
        if story in held_out:
            continue
        split = SPLITS.index(split_of(story, config.split_seed))
        length = len(story.sentences)
        blocks = math.ceil(length / config.block_sentences)
        for start, end in pairwise(length * index // blocks for index in range(blocks + 1)):
            if end - start > 1:  # a lone sentence has no neighbour to learn from
                place = {"ends_story": end == length, "premise": None if start else story.prompt}
                yield {"sentences": story.sentences[start:end], "length": end - start, "split": split, **place}


def _pair_rows(source: Path, config: DataConfig) -> Iterator[dict[str, Any]]:
    for pair in track(read_pairs(TextFile(source, config.encoding)), f"Reading {source.name}"):
        split = SPLITS.index(split_of(Story([pair.first]), config.split_seed))
        yield {"sentences": [pair.first, pair.second], "length": 2, "split": split, "label": LABELS.index(pair.label)}


def _not_empty(source: CorpusSource, rows: Iterator[dict[str, Any]]) -> Iterable[dict[str, Any]]:
    if (first := next(rows, None)) is None:
        raise ValueError(f"the corpus {corpus_name(source)} has nothing to train on: no story of two sentences or more")
    return chain([first], rows)


def _path(source: CorpusSource, config: DataConfig, settings: Any) -> Path:
    depends_on = [_TEXT_RULES_VERSION, content_hash(source), config.encoding, config.split_seed, settings]
    return cache_path(config.cache_dir, corpus_name(source).partition(".")[0] or "corpus", depends_on)


def corpus_name(source: CorpusSource) -> str:
    return "in-memory" if isinstance(source, list) else source.name
