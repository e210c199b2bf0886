"""How neighbouring events are ordered in time: the first starts before the second, after it, or it is vague."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

LABELS = ("before", "after", "vague")


def check_labels(labels: Iterable[str] | str) -> list[str]:
    """From a list, or from a string as people type it: `after,before` or `<after> <before>`."""
    listed = re.findall(r"[^\s,;<>]+", labels) if isinstance(labels, str) else labels
    cleaned = [str(label).strip().strip("<>").lower() for label in listed]
    if unknown := [label for label in cleaned if label not in LABELS]:
        raise ValueError(f"a time order is made of {', '.join(LABELS)}, not {unknown[0]!r}")
    return cleaned


def temporal_diversity(labels: Sequence[str]) -> float:
    """Their entropy, in bits."""
    return sum(count / len(labels) * math.log2(len(labels) / count) for count in Counter(labels).values())


def after_accuracy(requested: Iterable[str], found: Iterable[str]) -> tuple[float, float] | tuple[None, None]:
    """Of the places where "after" was asked for, the shares found "after" (strict), and "after" or vague (relaxed)."""
    if not (labels := [label for asked, label in zip(requested, found, strict=True) if asked == "after"]):
        return None, None
    return labels.count("after") / len(labels), 1 - labels.count("before") / len(labels)
