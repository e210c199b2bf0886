"""A benchmark's table: a value for every story, and from those the means, intervals and paired differences."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from tdvae_stories.evaluation.metrics import MeanWithInterval
from tdvae_stories.report.tables import markdown_table

Table = dict[str, dict[str, dict[str, Any]]]


class Results:
    """Columns are named `task/measure`. Differences are taken story by story, against the `reference` row."""

    def __init__(self, reference: str) -> None:
        self.reference = reference
        self.values: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))

    def add(self, row: str, story: int, values: Mapping[str, float]) -> None:
        for column, value in values.items():
            self.values[row][column][story] = value

    def means(self) -> Table:
        # One row's zeros do not make a column of hits and misses.
        graded = {name for row in self.values.values() for name, own in row.items() if set(own.values()) - {0, 1}}
        return {
            row: {column: _estimate(list(values.values()), column not in graded) for column, values in columns.items()}
            for row, columns in self.values.items()
        }

    def differences(self) -> Table:
        """Each row minus the reference."""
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

    def to_dict(self) -> dict[str, Any]:
        return {"means": self.means(), "reference": self.reference, "differences": self.differences()}

    def __str__(self) -> str:
        """Markdown tables, one a task. Each cell is a mean and half the width of its 95% interval."""
        tables = [*_tables(self.means(), "", ""), *_tables(self.differences(), f", minus {self.reference}", "+")]
        return "\n\n".join(tables)


def _estimate(values: list[float], is_share: bool) -> dict[str, Any]:
    metric = MeanWithInterval(sync_on_compute=False, is_share=is_share)
    metric.update(*values)
    return {"mean": metric.compute().item(), "interval": metric.interval(), "count": len(values)}


def _tables(table: Table, title_end: str, sign: str) -> list[str]:
    columns = dict.fromkeys(column for cells in table.values() for column in cells)
    tasks: dict[str, list[str]] = defaultdict(list)
    for column in columns:
        tasks[column.partition("/")[0]].append(column)
    texts = []
    for task, own in tasks.items():
        count = max(cells[column]["count"] for cells in table.values() for column in own if column in cells)
        lines = [[f"{task}{title_end} (n={count})", *(column.partition("/")[2] for column in own)]]
        for row, cells in table.items():
            if any(column in cells for column in own):
                lines.append([row, *(_cell(cells.get(column), sign) for column in own)])
        texts.append(markdown_table(lines))
    return texts


def _cell(estimate: dict[str, Any] | None, sign: str) -> str:
    if estimate is None:
        return ""
    mean, interval = estimate["mean"], estimate["interval"]
    digits = 3 if abs(mean) < 2 else 2 if abs(mean) < 10 else 1
    margin = f" ±{(interval[1] - interval[0]) / 2:.{digits}f}" if interval else ""
    return f"{mean:{sign}.{digits}f}{margin}"
