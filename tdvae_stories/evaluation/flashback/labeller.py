"""A benchmark of the temporal labeller against people's labels."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from tdvae_stories.storylines.temporal.labelled_pairs import read_labelled
from tdvae_stories.storylines.temporal.labeller import Labeller
from tdvae_stories.text.time_order import LABELS

_RULE = re.compile(r"\bhad (?:been|never|always|just|already)\b", re.IGNORECASE)


def run_labeller(files: Sequence[Path], labeller: Labeller) -> dict[str, dict[str, float | None]]:
    """Score the labeller and the baselines on each file. Files of sentence pairs give only their held-out half."""
    figures = {}
    for file in files:
        passages = read_labelled(file, for_reporting=True)
        gold = [label for passage in passages for label in passage.labels]
        systems = {"labeller": labeller.label(passages), "always before": ["before"] * len(gold)}
        if all(passage.sentences for passage in passages):
            systems['the "had" rule'] = ["after" if _RULE.search(pair.sentences[1]) else "before" for pair in passages]
        for name, found in systems.items():
            figures[f"{file.name.partition('.')[0]}: {name}"] = label_scores(gold, found)
    return figures


def label_scores(gold: list[str], found: list[str]) -> dict[str, float | None]:
    """Return precision and F1 scores, in percent.

    MATRES' F1 treats "vague" as no answer, and a gold "equal" as an answer that was missed.
    """
    right = [label for label, guess in zip(gold, found, strict=True) if label == guess]
    f1 = {label: 200 * right.count(label) / max(1, gold.count(label) + found.count(label)) for label in LABELS}
    answers = [len(labels) - labels.count("vague") for labels in (right, gold, found)]
    precisions = {label: 100 * right.count(label) / found.count(label) for label in set(found)}
    return {
        "Pairs": len(gold),
        "MATRES F1": 200 * answers[0] / max(1, answers[1] + answers[2]),
        "Macro-F1": fmean(f1.values()),
        "F1 of after": f1["after"],
        "Precision of before": precisions.get("before"),
        "Precision of after": precisions.get("after"),
    }
