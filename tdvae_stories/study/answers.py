"""Read a study's answers, and unblind them with its key."""

import json
import math
import re
from pathlib import Path
from typing import Any

from tdvae_stories.study.analysis import Rating
from tdvae_stories.study.export import KEY_VERSION
from tdvae_stories.text.files import TextFile
from tdvae_stories.text.records import csv_records
from tdvae_stories.text.time_order import check_labels

_PLATFORM_PREFIX = re.compile(r"^(?:input|answer)\.")  # Mechanical Turk's


def read_answers(answers: str | Path, key: str | Path, encoding: str = "utf-8") -> list[Rating]:
    """One row is one rater's answers to one item. Rows without any are passed over."""
    items, file = _read_key(Path(key)), TextFile(Path(answers), encoding)
    ratings, seen = [], set()
    for number, cells in csv_records(
        file, lambda names: "item" in names or "input.item" in names, "a column called item"
    ):
        row = {_PLATFORM_PREFIX.sub("", name): cell for name, cell in cells.items() if cell}
        name, rater = row.get("item", "").lower(), row.get("rater") or row.get("workerid") or f"line {number}"
        try:
            if name not in items:
                raise ValueError(f"the item {name!r} is not in {key}")
            own = _ratings(row, items[name], rater)
            if own and (name, rater) in seen:
                raise ValueError(f"the rater {rater!r} answers {name} a second time")
        except ValueError as error:
            raise file.error(number, str(error)) from None
        seen.update([(name, rater)] if own else [])
        ratings += own
    if not ratings:
        raise ValueError(f"{answers} holds no answers: expected rank_A, rank_B and so on")
    return ratings


def _ratings(row: dict[str, str], item: dict[str, Any], rater: str) -> list[Rating]:
    if not any(name.startswith(("rank", "coherence", "order")) for name in row):
        return []
    ratings, count = [], len(item["systems"])
    for letter, system in item["systems"].items():
        rank, coherence, order = (row.get(question + letter.lower(), "") for question in ("rank", "coherence", "order"))
        rating = Rating(
            item=item["index"],
            system=system,
            rater=rater,
            interest=count + 1 - _number(f"rank_{letter}", rank, 1, count),
            coherence=_number(f"coherence_{letter}", coherence, 0, 1) if coherence else None,
            order=check_labels(re.findall(r"\w+", order)) or None,
            requested=item["requested"],
        )
        if rating.order and rating.requested and len(rating.order) != len(rating.requested):
            raise ValueError(f"order_{letter} should have {len(rating.requested)} labels, not {len(rating.order)}")
        ratings.append(rating)
    return ratings


def _number(column: str, cell: str, least: int, most: int) -> float:
    # Nothing here reaches a thousand, so a comma can only be a decimal one.
    value = float(cell.replace(",", ".")) if re.fullmatch(r"\d+(?:[.,]\d+)?", cell) else math.nan
    if not least <= value <= most:
        raise ValueError(f"{column} should be a number from {least} to {most}, not {cell!r}")
    return value


def _read_key(path: Path) -> dict[str, Any]:
    try:
        key = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError:
        key = None
    if not isinstance(key, dict) or key.get("format_version") != KEY_VERSION:
        raise ValueError(f"{path} is not a study's key of format version {KEY_VERSION}")
    return key["items"]
