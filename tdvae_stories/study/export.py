"""A blinded, shuffled study as a CSV for a crowd platform, and its key."""

import csv
import json
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import ascii_uppercase

from tdvae_stories.storage.atomic import replacing
from tdvae_stories.text.sentences import one_line
from tdvae_stories.text.time_order import check_labels

KEY_VERSION = 1
QUESTIONS = ("rank", "coherence", "order")


def export_study(
    stories: Mapping[str, Sequence[str]],
    tasks: str | Path,
    key: str | Path,
    *,
    seed: int = 0,
    requested: Sequence[Sequence[str]] | None = None,
) -> None:
    """Write one row an item, with its stories as A, B... in an order of its own. Only `key` says whose is whose.

    Args:
        stories: Each system's stories. Those at one index are compared with each other.
        requested: For each index, the time order that was asked for, such as ["after", "before"].
    """
    tasks, key = Path(tasks), Path(key)
    counts = {len(own) for own in [*stories.values(), *([requested] if requested else [])]}
    if not 2 <= len(stories) <= len(ascii_uppercase) or len(counts) != 1 or 0 in counts:
        sizes = {system: len(own) for system, own in stories.items()}
        raise ValueError(f"a study needs 2 to 26 systems with as many stories (and orders) each, not {sizes}")
    if tasks.exists() or key.exists() or tasks.resolve() == key.resolve():
        raise ValueError(f"{tasks} and {key} should be two new files: answers cannot be read without their own key")

    rng, (count,), letters = random.Random(seed), counts, ascii_uppercase[: len(stories)]
    rows, items = [], {}
    for index in rng.sample(range(count), count):
        # The name is random, so answers to another study do not match this key. A letter keeps it from being a number.
        name, systems = f"item-{rng.getrandbits(48):012x}", rng.sample(sorted(stories), len(stories))
        items[name] = {
            "index": index,
            "systems": dict(zip(letters, systems, strict=True)),
            "requested": check_labels(requested[index]) if requested else None,
        }
        rows.append([name, *(_cell(stories[system][index]) for system in systems)])
    answers = [f"{question}_{letter}" for question in QUESTIONS for letter in letters]
    with replacing(key) as partial:
        partial.write_text(json.dumps({"format_version": KEY_VERSION, "items": items}, indent=1), encoding="utf-8")
    with replacing(tasks) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["item", *(f"story_{letter}" for letter in letters), "rater", *answers])
        writer.writerows(row + [""] * (1 + len(answers)) for row in rows)


def _cell(story: str) -> str:
    """Normalised, so that spacing does not give a system away, and never a formula."""
    text = one_line(story)
    return "'" + text if text.startswith(("=", "+", "-", "@", "＝", "＋", "－", "＠")) else text
