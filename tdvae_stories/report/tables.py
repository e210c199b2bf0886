"""Tables as Markdown, which also reads well as plain text, and as LaTeX and CSV."""

import csv
import io
from collections.abc import Mapping, Sequence

from tdvae_stories.report.terminal import plain

_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠", "\t", "\r")
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "[": "{[}"}
)


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """The first line is the header."""
    lines = [list(map(plain, line)) for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)


def figures_table(figures: Mapping[str, Mapping[str, float | None]], digits: int) -> str:
    """A row for each key, and a column for each name of a figure."""
    columns = list(dict.fromkeys(name for row in figures.values() for name in row))

    def cell(value: float | None) -> str:
        return "" if value is None else str(value) if isinstance(value, int) else f"{value:.{digits}f}"

    return markdown_table([["", *columns], *([key, *map(cell, map(row.get, columns))] for key, row in figures.items())])


def latex_table(lines: Sequence[Sequence[str]]) -> str:
    """For the booktabs package. The first line is the header."""
    header, *rows = (" & ".join(cell.translate(_LATEX) for cell in line) + r" \\" for line in lines)
    start = rf"\begin{{tabular}}{{l{'r' * (len(lines[0]) - 1)}}}"
    return "\n".join([start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"])


def csv_table(lines: Sequence[Sequence[object]]) -> str:
    """A spreadsheet opens each string in it as text, and never as a formula."""
    writer = csv.writer(file := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    for line in lines:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell for cell in line)
    return file.getvalue()
