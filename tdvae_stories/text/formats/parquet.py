"""Read stories from a Parquet file, one a row, in the fields of JSON Lines or in ROCStories' columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.limits import check_unpacked_size
from tdvae_stories.text.formats.records import field_name
from tdvae_stories.text.formats.rocstories import SENTENCE_COLUMN, has_sentence_columns, row_sentences
from tdvae_stories.text.formats.structured import BODY_FIELDS, record_story
from tdvae_stories.text.story import Numbered

_ROWS_AT_ONCE = 64
_BYTES_A_VALUE = 16  # an empty value takes no room in the file, but does in memory
_SHARED_PREFIXES = "DELTA_BYTE_ARRAY"


def read_parquet(file: TextFile) -> Iterator[Numbered]:
    for number, row in enumerate(_rows(file), 1):
        if has_sentence_columns(row):
            row["sentences"] = row_sentences({name: str(cell or "") for name, cell in row.items()})
        yield number, record_story(row, file, number, "row")


def has_story_columns(file: TextFile) -> bool:
    with _open(file) as (_, table):
        return any(map(_is_story_column, table.schema_arrow.names))


@contextmanager
def _open(file: TextFile) -> Iterator[tuple[BinaryIO, Any]]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    with file.open_seekable() as stream:
        try:
            yield stream, ParquetFile(stream)
        except (pyarrow.ArrowException, OSError, UnicodeError):
            raise ValueError(f"{file.path} is damaged, or is not a Parquet file") from None


def _rows(file: TextFile) -> Iterator[dict[str, Any]]:
    packed = file.path.stat().st_size
    with _open(file) as (stream, table):
        names = table.schema_arrow.names
        if not any(map(_is_story_column, names)):
            raise ValueError(f"{file.path} needs a column called text, story or sentences, found {', '.join(names)}")
        columns = [name for name in names if _is_story_column(name) or field_name(name) == "prompt"]
        chunks = list(_chunks(table, set(columns)))
        # A row, or even one value, can unpack to gigabytes, so sizes are checked before any row is made.
        size = sum(_declared_size(column, chunk) for _, column, chunk in chunks)
        check_unpacked_size(file.path, packed, size)
        for repeats in _sizes_of_repeats(stream, table, chunks):
            size += repeats
            check_unpacked_size(file.path, packed, size)

        # How far shared prefixes unpack is known only by unpacking them.
        has_shared_prefixes = any(_SHARED_PREFIXES in chunk.encodings for _, _, chunk in chunks)
        size = 0
        for batch in table.iter_batches(1 if has_shared_prefixes else _ROWS_AT_ONCE, columns=columns):
            size += batch.nbytes
            check_unpacked_size(file.path, packed, size)
            yield from batch.rename_columns(list(map(field_name, batch.schema.names))).to_pylist()


def _chunks(table: Any, names: set[str]) -> Iterator[tuple[int, Any, Any]]:
    """Yield the row group, schema and metadata of each stored piece of the named columns."""
    for index in range(table.metadata.num_columns):
        column = table.schema.column(index)
        if column.path.partition(".")[0] in names:
            for group in range(table.num_row_groups):
                yield group, column, table.metadata.row_group(group).column(index)


def _declared_size(column: Any, chunk: Any) -> int:
    if column.max_repetition_level and _SHARED_PREFIXES in chunk.encodings:  # one row's list may repeat all of it
        return chunk.total_uncompressed_size * chunk.num_values
    return chunk.total_uncompressed_size + chunk.num_values * max(_BYTES_A_VALUE, column.length)


def _sizes_of_repeats(stream: BinaryIO, table: Any, chunks: list[tuple[int, Any, Any]]) -> Iterator[int]:
    """Yield what each chunk's strings add to its declared size, where it stores a repeated string only once."""
    from pyarrow import compute, types
    from pyarrow.parquet import ParquetFile

    strings = [(group, column, chunk) for group, column, chunk in chunks if column.physical_type == "BYTE_ARRAY"]
    paths = list({column.path for _, column, _ in strings})
    dictionaries = ParquetFile(stream, metadata=table.metadata, read_dictionary=paths)
    for group, column, chunk in strings:
        if not any("DICTIONARY" in name for name in chunk.encodings) or _SHARED_PREFIXES in chunk.encodings:
            continue
        size = 0
        for values in dictionaries.read_row_group(group, [column.path]).column(0).chunks:
            while types.is_nested(values.type):
                values = values.field(0) if types.is_struct(values.type) else values.values
            if types.is_dictionary(values.type):
                size += compute.sum(compute.binary_length(values.dictionary).take(values.indices)).as_py() or 0
        yield max(size - chunk.total_uncompressed_size, 0)


def _is_story_column(name: str) -> bool:
    return field_name(name) in BODY_FIELDS or bool(SENTENCE_COLUMN.fullmatch(field_name(name)))
