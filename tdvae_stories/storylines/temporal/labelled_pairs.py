"""Read pairs of events that people have ordered: by offsets, as in MATRES and CaTeRS, or as neighbouring sentences."""

import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tdvae_stories.storylines.temporal.events import extract_events
from tdvae_stories.storylines.temporal.labeller import Passage, neighbours
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.readers import story_files
from tdvae_stories.text.formats.records import json_records
from tdvae_stories.text.sentences import as_sentences
from tdvae_stories.text.time_order import LABELS

_TRAINS = "trains: "
_FORMS = "text, e1.start, e2.start and label, or passage_id, s1, s2 and label"


@dataclass(frozen=True)
class LabelledPassage(Passage):
    labels: list[str]
    """One label for each pair. MATRES also has "equal"."""
    source: str
    """The document or story that it comes from. Passages of one source stay on one side of a split."""
    sentences: list[str] = field(default_factory=list)
    """The two sentences, if the passage is a pair of neighbouring sentences."""
    is_by_rule: bool = False

    @property
    def is_for_validation(self) -> bool:
        return not self.is_by_rule and zlib.crc32(self.source.encode()) % 10 == 0


def read_labelled(path: str | Path, for_reporting: bool) -> list[LabelledPassage]:
    """Read the labelled passages of a file or folder.

    Files of sentence pairs have no test set, so every second source is held out. `for_reporting` selects that half
    instead of the training half. A pair that says `"split": "train"` always trains.
    """
    texts: dict[str, LabelledPassage] = {}
    stories: dict[str, list[tuple[list[str], str]]] = defaultdict(list)
    for file in map(TextFile, story_files(path)):
        for number, record in json_records(file):
            try:
                _add(record, texts, stories)
            except (KeyError, TypeError, ValueError, OverflowError) as error:
                raise file.error(number, f"expected {_FORMS} ({type(error).__name__}: {error})") from None
    halved = sorted(source for source in stories if not source.startswith(_TRAINS))
    sources = halved[1::2] if for_reporting else sorted(stories.keys() - set(halved[1::2]))
    chosen = [(source, *pair) for source in sources for pair in stories[source]]
    passages = [*texts.values(), *sentence_pairs(chosen)]
    if not passages:
        raise ValueError(f"{path} holds no labelled pairs")
    return passages


def sentence_pairs(pairs: list[tuple[str, list[str], str]], is_by_rule: bool = False) -> list[LabelledPassage]:
    """Build a labelled passage from each triple of a source, two sentences and a label."""
    events = extract_events([sentence for _, pair, _ in pairs for sentence in pair]) if pairs else []
    passages = []
    for index, (source, pair, label) in enumerate(pairs):
        (passage,) = neighbours(pair, events[2 * index : 2 * index + 2])
        passages.append(LabelledPassage(passage.text, passage.pairs, [label], source, pair, is_by_rule))
    return passages


def _add(record: dict[str, Any], texts: dict[str, LabelledPassage], stories: dict[str, list[Any]]) -> None:
    if record["label"] is None:
        return
    if (label := str(record["label"]).strip().lower()) not in (*LABELS, "equal"):
        raise ValueError(f"unknown label {label!r}")
    if "s1" in record:
        source = f"{_TRAINS if record.get('split') == 'train' else ''}{record['passageid']}"
        stories[source].append((as_sentences([record["s1"], record["s2"]]), label))
        return
    text = str(record["text"])
    pair = (int(record["e1"]["start"]), int(record["e2"]["start"]))
    if not all(0 <= start < len(text) for start in pair):
        raise ValueError("an event starts outside the text")
    for event, start in zip((record["e1"], record["e2"]), pair, strict=True):
        if not text.startswith(event.get("text") or "", start):
            raise ValueError(f"{event['text']!r} does not stand at {start}")
    passage = texts.setdefault(text, LabelledPassage(text, [], [], str(record.get("doc", text))))
    passage.pairs.append(pair)
    passage.labels.append(label)
