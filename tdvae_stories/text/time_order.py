"""Labels for the time order of adjacent events: the first starts before the second, after it, or it is vague."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

LABELS = ("before", "after", "vague")


def check_labels(labels: Iterable[str] | str) -> list[str]:
    """Return validated labels from a list, or from a string such as `after,before` or `<after> <before>`."""
    listed = re.findall(r"[^\s,;<>]+", labels) if isinstance(labels, str) else labels
    cleaned = [str(label).strip().strip("<>").lower() for label in listed]
    if unknown := [label for label in cleaned if label not in LABELS]:
        raise ValueError(f"a time order is made of {', '.join(LABELS)}, not {unknown[0]!r}")
    return cleaned


def temporal_diversity(labels: Sequence[str]) -> float:
    """Return the entropy of the labels, in bits."""
    return sum(count / len(labels) * math.log2(len(labels) / count) for count in Counter(labels).values())


def after_accuracy(requested: Iterable[str], found: Iterable[str]) -> tuple[float, float] | tuple[None, None]:
    """Return the strict and relaxed accuracy at the positions where "after" was requested.

    Strict accuracy is the share labelled "after", and relaxed accuracy also accepts "vague". Both are None if there is
    no such position.
    """
    if not (labels := [label for asked, label in zip(requested, found, strict=True) if asked == "after"]):
        return None, None
    return labels.count("after") / len(labels), 1 - labels.count("before") / len(labels)
