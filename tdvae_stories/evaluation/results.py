"""A benchmark's tables: estimates with their intervals, and each row's difference from a reference."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tdvae_stories.evaluation.metrics import MeanWithInterval
from tdvae_stories.report.tables import csv_table, latex_table, markdown_table
from tdvae_stories.storage.outputs import TABLES, check_tables

Estimate = dict[str, Any]
"""`mean`, its 95% `interval` or None, and the `count` of stories."""
Table = dict[str, dict[str, Estimate]]
"""By row, and then by column, which is named `task/measure`."""


class Tables:
    def __init__(self, reference: str, means: Table, differences: Table) -> None:
        self.reference = reference
        self._means = means
        self._differences = differences

    def means(self) -> Table:
        return self._means

    def differences(self) -> Table:
        """Each row minus the reference."""
        return self._differences

    def to_dict(self) -> dict[str, Any]:
        return {"means": self.means(), "reference": self.reference, "differences": self.differences()}

    def save(self, stem: Path) -> None:
        """As `stem`.tex, .csv and .json."""
        lines: list[list[Any]] = [["row", "minus", "task", "measure", "mean", "low", "high", "count"]]
        for minus, table in (("", self.means()), (self.reference, self.differences())):
            for row, cells in table.items():
                for column, cell in cells.items():
                    interval = cell["interval"] or ["", ""]
                    lines.append([row, minus, *column.split("/", 1), cell["mean"], *interval, cell["count"]])
        files = {
            "tex": "% tdvae_stories\n" + "\n\n".join(map(latex_table, self._grids())) + "\n",
            "csv": csv_table(lines),
        }
        check_tables(stem)
        for suffix, content in (files | {"json": json.dumps(self.to_dict(), indent=1) + "\n"}).items():
            TABLES[suffix].write(stem.with_name(f"{stem.name}.{suffix}"), content)

    def __str__(self) -> str:
        """Markdown tables, one a task. Each cell is a mean and half the width of its 95% interval."""
        return "\n\n".join(map(markdown_table, self._grids()))

    def _grids(self) -> list[list[list[str]]]:
        return [*_grids(self.means(), "", ""), *_grids(self.differences(), f", minus {self.reference}", "+")]


class Results(Tables):
    """Tables of a value for every story. Differences are taken story by story."""

    def __init__(self, reference: str) -> None:
        self.reference = reference
        self.values: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))

    def add(self, row: str, story: int, values: Mapping[str, float]) -> None:
        for column, value in values.items():
            self.values[row][column][story] = value

    def means(self) -> Table:
        # One row's zeros do not make a column of hits and misses.
        graded = {name for row in self.values.values() for name, cells in row.items() if set(cells.values()) - {0, 1}}
        return {
            row: {column: _estimate(list(values.values()), column not in graded) for column, values in columns.items()}
            for row, columns in self.values.items()
        }

    def differences(self) -> Table:
        reference = self.values.get(self.reference, {})
        return {
            row: {
                column: _estimate([values[story] - reference[column][story] for story in stories], is_share=False)
                for column, values in columns.items()
                if (stories := sorted(values.keys() & reference.get(column, {}).keys()))
            }
            for row, columns in self.values.items()
            if row != self.reference
        }


def _estimate(values: list[float], is_share: bool) -> Estimate:
    metric = MeanWithInterval(sync_on_compute=False, is_share=is_share)
    metric.update(*values)
    return {"mean": metric.compute().item(), "interval": metric.interval(), "count": len(values)}


def _grids(table: Table, title_end: str, sign: str) -> list[list[list[str]]]:
    columns = dict.fromkeys(column for cells in table.values() for column in cells)
    tasks: dict[str, list[str]] = defaultdict(list)
    for column in columns:
        tasks[column.partition("/")[0]].append(column)
    grids = []
    for task, measures in tasks.items():
        count = max(cells[column]["count"] for cells in table.values() for column in measures if column in cells)
        lines = [
            [f"{task}{title_end}" + f" (n={count})" * (count > 1), *(column.partition("/")[2] for column in measures)]
        ]
        for row, cells in table.items():
            if any(column in cells for column in measures):
                lines.append([row, *(_cell(cells.get(column), sign) for column in measures)])
        grids.append(lines)
    return grids


def _cell(estimate: Estimate | None, sign: str) -> str:
    if estimate is None:
        return ""
    mean = estimate["mean"]
    interval = estimate["interval"]
    digits = 3 if abs(mean) < 2 else 2 if abs(mean) < 10 else 1
    margin = f" ±{(interval[1] - interval[0]) / 2:.{digits}f}" if interval else ""
    return f"{mean:{sign}.{digits}f}{margin}"
