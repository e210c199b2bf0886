"""Tables as Markdown, which also reads well as plain text, and as LaTeX and CSV."""

import csv
import io
from collections.abc import Mapping, Sequence

from tabulate import tabulate

from tdvae_stories.report.terminal import plain

_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠", "\t", "\r")


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """Lay out the lines, of which the first is the header."""
    return tabulate([list(map(plain, line)) for line in lines], "firstrow", "github", disable_numparse=True)


def figures_table(figures: Mapping[str, Mapping[str, float | None]], digits: int) -> str:
    """Return a Markdown table with a row for each key, and a column for each name of a figure."""
    columns = list(dict.fromkeys(name for row in figures.values() for name in row))

    def cell(value: float | None) -> str:
        return "" if value is None else str(value) if isinstance(value, int) else f"{value:.{digits}f}"

    return markdown_table([["", *columns], *([key, *map(cell, map(row.get, columns))] for key, row in figures.items())])


def latex_table(lines: Sequence[Sequence[str]]) -> str:
    """Return a LaTeX table for the booktabs package. The first line is the header."""
    alignment = ["left", *["right"] * (len(lines[0]) - 1)]
    table = tabulate(lines, "firstrow", "latex_booktabs", disable_numparse=True, colalign=alignment)
    return table.replace("±", r"$\pm$").replace("[", "{[}")  # after a line's end, a bracket would open an option


def csv_table(lines: Sequence[Sequence[object]]) -> str:
    """Return CSV in which a spreadsheet opens each string as text, and never as a formula."""
    writer = csv.writer(file := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    for line in lines:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell for cell in line)
    return file.getvalue()
