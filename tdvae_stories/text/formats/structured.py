"""Stories in records with named fields: JSON Lines, JSON and Parquet."""

import json
from collections.abc import Iterator
from typing import Any

from tdvae_stories.text.formats.archives import check_unpacked_size
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.records import field_name, json_records
from tdvae_stories.text.formats.rocstories import SENTENCE_COLUMN, has_sentence_columns, row_sentences
from tdvae_stories.text.sentences import one_line, story_from
from tdvae_stories.text.story import Numbered, Story

_BODY_FIELDS = ("sentences", "text", "story")
_ROWS_AT_ONCE = 64


def read_json_lines(file: TextFile) -> Iterator[Numbered]:
    for number, record in json_records(file):
        yield number, _story(record, file, number, "line")


def read_json(file: TextFile) -> Iterator[Numbered]:
    """One record, an array of records or texts, or an object that holds such an array: {"stories": [...]}."""
    try:
        value = json.loads("".join(file.lines()))
    except json.JSONDecodeError as error:
        raise file.error(error.lineno, f"this is not valid JSON ({error.msg})") from None
    except RecursionError:
        raise ValueError(f"{file.path} is nested too deeply to be JSON of stories") from None
    if isinstance(value, dict) and not any(field_name(key) in _BODY_FIELDS for key in value):
        arrays = [
            inner
            for key, inner in value.items()
            if isinstance(inner, list) and (field_name(key) == "stories" or any(isinstance(i, dict) for i in inner))
        ]
        value = arrays[0] if len(arrays) == 1 else value
    for number, item in enumerate(value if isinstance(value, list) else [value], 1):
        record = {field_name(key): inner for key, inner in item.items()} if isinstance(item, dict) else {"text": item}
        yield number, _story(record, file, number, "item")


def read_parquet(file: TextFile) -> Iterator[Numbered]:
    """One story a row, in the fields of JSON Lines or in ROCStories' columns."""
    for number, row in enumerate(_parquet_rows(file), 1):
        if has_sentence_columns(row):
            row["sentences"] = row_sentences({name: str(cell or "") for name, cell in row.items()})
        yield number, _story(row, file, number, "row")


def _parquet_rows(file: TextFile) -> Iterator[dict[str, Any]]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    packed, unpacked = file.path.stat().st_size, 0
    with file.open_seekable() as stream:
        try:
            table = ParquetFile(stream)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            check_unpacked_size(file.path, packed, sum(group.total_byte_size for group in groups))
            columns = [name for name in table.schema_arrow.names if _is_story_column(field_name(name))]
            has_story = any(field_name(name) != "prompt" for name in columns)
            # With no story among them, all columns are read, for the error to list.
            for batch in table.iter_batches(_ROWS_AT_ONCE, columns=columns if has_story else None):
                # The sizes above count a repeated value once.
                check_unpacked_size(file.path, packed, unpacked := unpacked + batch.nbytes)
                yield from batch.rename_columns(list(map(field_name, batch.schema.names))).to_pylist()
        except (pyarrow.ArrowException, OSError, UnicodeError):
            raise ValueError(f"{file.path} is damaged, or is not a Parquet file") from None


def _is_story_column(name: str) -> bool:
    return name in (*_BODY_FIELDS, "prompt") or bool(SENTENCE_COLUMN.fullmatch(name))


def _story(record: dict[str, Any], file: TextFile, number: int, unit: str) -> Story:
    fields = [name for name in _BODY_FIELDS if name in record]
    if not fields:
        found = ", ".join(record) or "none"
        raise file.error(number, f"expected a field called text, story or sentences, found {found}", unit)
    body, prompt = next(filter(None, map(record.get, fields)), ""), record.get("prompt") or ""
    if not isinstance(prompt, str):
        raise file.error(number, "the prompt should be a string", unit)
    if isinstance(body, str):
        return story_from(body, one_line(prompt) or None)
    if isinstance(body, list) and all(isinstance(sentence, str) for sentence in body):
        return Story(list(filter(None, map(one_line, body))), one_line(prompt) or None)
    raise file.error(number, "the story should be a string or a list of strings", unit)
