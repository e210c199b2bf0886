"""Read stories that people have rated, from JSON Lines."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.folders import story_files
from tdvae_stories.text.formats.records import json_records
from tdvae_stories.text.sentences import as_sentences


@dataclass(frozen=True)
class RatedStory:
    sentences: list[str]
    rating: float
    """Higher is more coherent."""
    flagged: list[float] | None
    """For each sentence, the share of raters who found it incoherent."""


def read_ratings(path: Path) -> dict[str, list[RatedStory]]:
    """Return each file's stories by its name. A line has `text` or `sentences`, `rating`, and perhaps `flagged`."""
    return {file.name.partition(".")[0]: _read(TextFile(file)) for file in story_files(path)}


def _read(file: TextFile) -> list[RatedStory]:
    stories = []
    for number, record in json_records(file):
        try:
            sentences = as_sentences(record.get("sentences") or record.get("text") or "")
            flagged = [_number("each of `flagged`", share) for share in record.get("flagged") or []]
            if not sentences:
                raise ValueError("expected a story in `text` or `sentences`")
            if flagged and len(flagged) != len(sentences):
                raise ValueError(f"it has {len(flagged)} flags for {len(sentences)} sentences")
            stories.append(RatedStory(sentences, _number("`rating`", record.get("rating")), flagged or None))
        except (TypeError, ValueError) as error:
            raise file.error(number, str(error)) from None
    if len(stories) < 3:
        raise ValueError(f"{file.path} holds too few rated stories to compare")
    return stories


def _number(name: str, value: Any) -> float:
    with suppress(TypeError, ValueError):
        if math.isfinite(float(value)):
            return float(value)
    raise ValueError(f"{name} should be a number, not {value!r}")
