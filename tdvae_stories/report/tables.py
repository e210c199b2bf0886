"""Tables that read well as plain text and as Markdown."""

from collections.abc import Mapping, Sequence


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """The first line is the header."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)


def figures_table(figures: Mapping[str, Mapping[str, float | None]], digits: int) -> str:
    """A row for each key, and a column for each name of a figure."""
    columns = list(dict.fromkeys(name for row in figures.values() for name in row))

    def cell(value: float | None) -> str:
        return "" if value is None else str(value) if isinstance(value, int) else f"{value:.{digits}f}"

    return markdown_table([["", *columns], *([key, *map(cell, map(row.get, columns))] for key, row in figures.items())])
