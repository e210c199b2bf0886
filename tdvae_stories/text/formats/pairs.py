"""Read labelled sentence pairs from SNLI-style JSON Lines and ATOMIC's CSV."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.records import csv_records, json_records
from tdvae_stories.text.sentences import one_line

NLI_LABELS = ("entailment", "neutral", "contradiction")
ATOMIC_LABELS = ("oeffect", "oreact", "owant", "xattr", "xeffect", "xintent", "xneed", "xreact", "xwant")
LABELS = NLI_LABELS + ATOMIC_LABELS


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    label: str


def read_pairs(file: TextFile) -> Iterator[Pair]:
    rows = _read_atomic(file) if file.name.endswith((".csv", ".tsv")) else _read_nli(file)
    pairs = (Pair(one_line(first), one_line(second), label) for first, second, label in rows)
    return (pair for pair in pairs if pair.first and pair.second)


def _read_nli(file: TextFile) -> Iterator[tuple[str, str, str]]:
    for number, record in json_records(file):
        first, second, label = (record.get(name) for name in ("sentence1", "sentence2", "goldlabel"))
        if not (isinstance(first, str) and isinstance(second, str) and isinstance(label, str)):
            raise file.error(number, "expected the strings sentence1, sentence2 and gold_label")
        label = label.strip().lower()
        if label in NLI_LABELS:
            yield first, second, label
        elif label != "-":  # SNLI's mark for a pair on which its labellers disagreed
            raise file.error(number, f"gold_label should be one of {', '.join(NLI_LABELS)}, not {label!r}")


def _read_atomic(file: TextFile) -> Iterator[tuple[str, str, str]]:
    columns = {"event", *ATOMIC_LABELS}
    for number, row in csv_records(file, columns.issubset, "ATOMIC's columns: event, and oEffect to xWant"):
        for label in ATOMIC_LABELS:
            try:
                entries = json.loads(row[label] or "[]")
            except json.JSONDecodeError:
                entries = None
            if not isinstance(entries, list):
                raise file.error(number, f"the column {label} should hold a JSON list")
            yield from ((row["event"], str(entry), label) for entry in entries if str(entry).strip().lower() != "none")
