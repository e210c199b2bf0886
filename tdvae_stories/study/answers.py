"""Read a study's answers, and unblind them with its key."""

import json
import math
import re
import warnings
from pathlib import Path
from typing import Any

from tdvae_stories.storage.versions import STUDY_KEY
from tdvae_stories.study.analysis import Rating
from tdvae_stories.study.export import QUESTIONS, RANKINGS
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.records import csv_records, field_name
from tdvae_stories.text.time_order import check_labels

_PLATFORM_PREFIX = re.compile(r"^(?:input|answer)\.")  # Mechanical Turk's


def read_answers(answers: str | Path, key: str | Path, encoding: str = "utf-8") -> list[Rating]:
    """Read a CSV in which each row is one rater's answers to one item.

    Empty rows are skipped. Rejected assignments are skipped with a warning.
    """
    items = _read_key(Path(key))
    file = TextFile(Path(answers), encoding)
    ratings = []
    seen = set()
    rejected = 0
    for number, cells in csv_records(
        file, lambda names: "item" in names or "input.item" in names, "a column called item"
    ):
        row = {_PLATFORM_PREFIX.sub("", name): cell for name, cell in cells.items() if cell}
        if row.get("assignmentstatus", "").lower() == "rejected":
            rejected += 1
            continue
        name = row.get("item", "").lower()
        rater = row.get("rater") or row.get("workerid") or f"line {number}"
        try:
            if name not in items:
                raise ValueError(f"the item {name!r} is not in {key}")
            given = _ratings(row, items[name], rater)
            if given and (name, rater) in seen:
                raise ValueError(f"the rater {rater!r} answers {name} a second time")
        except ValueError as error:
            raise file.error(number, str(error)) from None
        if given:
            seen.add((name, rater))
        ratings += given
    if not ratings:
        raise ValueError(f"{answers} holds no answers: expected rank_A or mark_A, and so on")
    if rejected:
        warnings.warn(f"rejected assignments left out: {rejected}", stacklevel=2)
    return ratings


def _ratings(row: dict[str, str], item: dict[str, Any], rater: str) -> list[Rating]:
    cells = {
        (question, letter): row.get(field_name(question + letter), "")
        for question in QUESTIONS
        for letter in item["systems"]
    }
    answered = {question for (question, _), cell in cells.items() if cell}
    if not answered:
        return []
    ratings = []
    count = len(item["systems"])
    if not answered & {*RANKINGS, "mark"}:
        answered.add("rank")  # so that the error names a column

    def number(question: str, letter: str, most: int) -> float | None:
        return _number(f"{question}_{letter}", cells[question, letter], 1, most) if question in answered else None

    for letter, system in item["systems"].items():
        rank = number("rank", letter, count)
        coherence = cells["coherence", letter]
        rating = Rating(
            item=item["index"],
            system=system,
            rater=rater,
            interest=None if rank is None else count + 1 - rank,
            coherence=_number(f"coherence_{letter}", coherence, 0, 1) if coherence else None,
            order=check_labels(re.findall(r"\w+", cells["order", letter])) or None,
            requested=item["requested"],
            mark=number("mark", letter, 5),
            coherence_rank=number("coherence_rank", letter, count),
            fluency_rank=number("fluency_rank", letter, count),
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
    if not isinstance(key, dict) or "items" not in key:
        raise ValueError(f"{path} is not a study's key")
    return STUDY_KEY.upgraded(key, key.get("format_version"), str(path))["items"]
