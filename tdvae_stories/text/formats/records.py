"""Read the rows of CSV and JSON Lines files, as people and spreadsheets save them."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import chain
from typing import Any

from tdvae_stories.text.formats.files import TextFile

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_LONGEST_CELL = 2**31 - 1


def json_records(file: TextFile) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in file.filled_lines():
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            found = "a JSON array" if line.lstrip().startswith("[") else f"{line.strip()[:30]!r}... ({error.msg})"
            raise file.error(number, f"expected one JSON object a line, found {found}") from None
        except RecursionError:
            raise file.error(number, "the JSON is nested too deeply") from None
        if not isinstance(record, dict):
            raise file.error(number, f"expected one JSON object a line, found a {type(record).__name__}")
        yield number, {field_name(key): value for key, value in record.items()}


def csv_records(
    file: TextFile, is_header: Callable[[Collection[str]], bool], expected: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the filled rows under the first line that `is_header`. `expected` describes that line in the error."""
    lines = file.lines()
    for header_line, line in zip(range(1, _LINES_ABOVE_HEADER + 2), lines, strict=False):  # noqa: B007
        if found := find_header(line, is_header):
            break
    else:
        raise ValueError(f"{file.path} has no header with {expected}")
    separator, names = found
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise file.error(header_line, f"the column {min(repeated)!r} appears twice")

    named_columns = max(index for index, name in enumerate(names, 1) if name)
    csv.field_size_limit(_LONGEST_CELL)  # a cell may hold a whole story
    for number, row in _rows(file, chain([line], lines), header_line, separator):
        cells = [cell.strip() for cell in row]
        is_blank = not any(cells) and (len(names) > 1 or not cells)  # in a table of one column, "" is a row
        if is_blank or [field_name(cell) for cell in cells] == names:
            continue
        if any(cells[len(names) :]) or len(cells) < named_columns:
            raise file.error(
                number,
                f"found {len(cells)} cells under {len(names)} columns; "
                f"look for a stray quote, or a {separator!r} in a cell that is not quoted",
            )
        yield number, dict(zip(names, cells, strict=False))


def _rows(file: TextFile, lines: Iterator[str], first_line: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, or a quote that never closes would swallow the rows below it.
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = first_line
    try:
        for row in rows:
            yield number, row
            number = first_line + rows.line_num
    except csv.Error as error:
        raise file.error(number, f"a quote is stray or not closed ({error}); inside a cell, write it twice") from None


def find_header(line: str, is_header: Callable[[Collection[str]], bool]) -> tuple[str, list[str]] | None:
    """Return the separator and the field names, if `line` is the header."""
    for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
        names = [field_name(cell) for cell in line.split(separator)]
        if is_header(names):
            return separator, names
    return None


def field_name(name: str) -> str:
    """Return a field's name without its case, spacing or quotes."""
    return re.sub(r"[\s_\"-]", "", name).lower()
