"""A benchmark's tables: estimates with their intervals, and each row's difference from a reference."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from scipy import stats

from tdvae_stories.evaluation.metrics import MeanWithInterval
from tdvae_stories.report.tables import csv_table, latex_table, markdown_table
from tdvae_stories.storage.outputs import TABLES, check_tables

Estimate = dict[str, Any]
"""`mean`, its 95% `interval` or None, and the `count` of stories. A difference also has the paired t-test's `p_value`.
A row that pools seeds has the mean of each in `seeds`, and their standard deviation in `spread`."""
Table = dict[str, dict[str, Estimate]]
"""By row, and then by column, which is named `task/measure`."""
ByStory = dict[int, float]
_PACKAGES = ("tdvae_stories", "torch", "transformers", "scipy")
_SEED = re.compile(r" #\d+$")


def seed_name(row: str, number: int) -> str:
    """Name one of several models, counted from 1, that `Results` pools in one row."""
    return row if number == 1 else f"{row} #{number}"


class Tables:
    def __init__(self, reference: str, means: Table, differences: Table) -> None:
        self.reference = reference
        self.settings: dict[str, Any] = {}
        """What the benchmark was run with. It is saved in the JSON."""
        self._means = means
        self._differences = differences

    def means(self) -> Table:
        return self._means

    def differences(self) -> Table:
        """Each row minus the reference."""
        return self._differences

    def to_dict(self) -> dict[str, Any]:
        tables = {"means": self.means(), "reference": self.reference, "differences": self.differences()}
        return tables | {"settings": self.settings, "versions": {name: version(name) for name in _PACKAGES}}

    def save(self, stem: str | Path) -> None:
        """Write `stem`.md, .tex, .csv and .json."""
        stem = Path(stem).expanduser()
        lines: list[list[Any]] = [["row", "minus", "task", "measure", "mean", "low", "high", "count", "p", "spread"]]
        for minus, table in (("", self.means()), (self.reference, self.differences())):
            for row, cells in table.items():
                for column, cell in cells.items():
                    figures = [cell["mean"], *(cell["interval"] or ["", ""]), cell["count"]]
                    lines.append([row, minus, *column.split("/", 1), *figures, cell.get("p_value"), cell.get("spread")])
        files = {
            "md": f"<!-- tdvae_stories -->\n\n{self}\n",
            "tex": "% tdvae_stories\n" + "\n\n".join(map(latex_table, self._grids())) + "\n",
            "csv": csv_table(lines),
            "json": json.dumps(self.to_dict(), indent=1) + "\n",
        }
        check_tables(stem)
        for suffix, content in files.items():
            TABLES[suffix].write(stem.with_name(f"{stem.name}.{suffix}"), content)

    def __str__(self) -> str:
        """Markdown tables, one a task. Each cell is a mean with its 95% interval."""
        return "\n\n".join(map(markdown_table, self._grids()))

    def _grids(self) -> list[list[list[str]]]:
        return [*_grids(self.means(), "", ""), *_grids(self.differences(), f", minus {self.reference}", "+")]


class Results(Tables):
    """Tables of a value for every story. Differences are taken story by story.

    Rows such as "LSTM", "LSTM #2" and "LSTM #3" are seeds of one model, and make one row of each story's mean.
    """

    def __init__(self, reference: str) -> None:
        super().__init__(_SEED.sub("", reference), {}, {})
        self.values: dict[str, dict[str, ByStory]] = defaultdict(lambda: defaultdict(dict))

    def add(self, row: str, story: int, values: Mapping[str, float]) -> None:
        for column, value in values.items():
            self.values[row][column][story] = value

    def means(self) -> Table:
        unbounded = {
            column
            for columns in self.values.values()
            for column, values in columns.items()
            if not all(0 <= value <= 1 for value in values.values())
        }
        return {
            row: {
                column: _estimate(list(_pooled(seeds).values()), column not in unbounded) | _spread(seeds)
                for column, seeds in columns.items()
            }
            for row, columns in self._by_seed().items()
        }

    def differences(self) -> Table:
        rows = {row: {name: _pooled(seeds) for name, seeds in cells.items()} for row, cells in self._by_seed().items()}
        reference = rows.pop(self.reference, {})
        return {
            row: {
                column: _difference([values[story] - reference[column][story] for story in stories])
                for column, values in columns.items()
                if (stories := sorted(values.keys() & reference.get(column, {}).keys()))
            }
            for row, columns in rows.items()
        }

    def _by_seed(self) -> dict[str, dict[str, list[ByStory]]]:
        rows: dict[str, dict[str, list[ByStory]]] = {}
        for row, columns in self.values.items():
            for column, values in columns.items():
                rows.setdefault(_SEED.sub("", row), {}).setdefault(column, []).append(values)
        return rows


def _pooled(seeds: Sequence[ByStory]) -> ByStory:
    return {story: fmean(seed[story] for seed in seeds if story in seed) for story in seeds[0]}


def _spread(seeds: Sequence[ByStory]) -> Estimate:
    means = [fmean(seed.values()) for seed in seeds]
    return {"seeds": means, "spread": stdev(means)} if len(means) > 1 else {}


def _estimate(values: list[float], is_share: bool) -> Estimate:
    metric = MeanWithInterval(sync_on_compute=False, is_share=is_share)
    metric.update(*values)
    return {"mean": metric.compute().item(), "interval": metric.interval(), "count": len(values)}


def _difference(values: list[float]) -> Estimate:
    varies = max(values) - min(values) > 1e-9
    return _estimate(values, False) | {"p_value": float(stats.ttest_1samp(values, 0).pvalue) if varies else None}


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
    digits = 3 if abs(mean) < 2 else 2 if abs(mean) < 10 else 1
    cell = f"{mean:{sign}.{digits}f}"
    if estimate["interval"]:
        low, high = estimate["interval"]
        is_lopsided = abs(low + high - 2 * mean) > (high - low) / 4 + 1e-9
        cell += f" [{low:.{digits}f}, {high:.{digits}f}]" if is_lopsided else f" ±{(high - low) / 2:.{digits}f}"
    if "spread" in estimate:
        cell += f" (sd {estimate['spread']:.{digits}f} over {len(estimate['seeds'])} seeds)"
    return cell
