"""Read plain or gzipped files."""

import codecs
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path
from typing import BinaryIO

from tdvae_stories.text.formats.limits import open_gzip

_ENCODING_HINT = "pass its encoding with the `encoding` option, such as cp1252 or utf-16"


@dataclass(frozen=True)
class TextFile:
    """A file that may be gzipped, and the encoding of its text."""

    path: Path
    encoding: str = "utf-8"

    @property
    def name(self) -> str:
        """The name that tells the format: lower case, without `.gz`."""
        return self.path.name.lower().removesuffix(".gz")

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix

    @property
    def stem(self) -> Path:
        """The path without its suffixes, which a draft and its exports share."""
        return self.path.parent / Path(self.name).stem

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open the file's bytes, unpacked if its name ends in `.gz`."""
        try:
            with self.path.open("rb") as file:
                yield open_gzip(self.path, file) if self.path.suffix.lower() == ".gz" else file
        except (BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.path} is not a whole gzip file: {error}") from None

    @contextmanager
    def open_seekable(self) -> Iterator[BinaryIO]:
        with self.open() as file:
            yield file if file.seekable() else io.BytesIO(file.read())

    def exact_lines(self) -> Iterator[str]:
        """Yield the lines as they are stored, with their own line ends and any byte-order mark."""
        return self._decode(newline="")

    def lines(self) -> Iterator[str]:
        return (line.removeprefix("\ufeff") for line in self._decode(newline=None))

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """Yield the lines that are not blank, with their numbers."""
        return ((number, line.rstrip("\n")) for number, line in enumerate(self.lines(), 1) if line.strip())

    def error(self, number: int, problem: str, unit: str = "line") -> ValueError:
        return ValueError(f"{self.path}, {unit} {number}: {problem}")

    def _check_byte_order_mark(self) -> None:
        if codecs.lookup(self.encoding).name.startswith("utf-8"):
            return
        with self.open() as file:
            if file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
                raise ValueError(f"{self.path} is marked as UTF-8, not {self.encoding}; save the files in one encoding")

    def _decode(self, newline: str | None) -> Iterator[str]:
        try:
            self._check_byte_order_mark()
            with self.open() as file, io.TextIOWrapper(file, self.encoding, newline=newline) as lines:
                for number, line in enumerate(lines, 1):
                    if "\0" in line:
                        raise self.error(number, f"found a NUL byte; if this is text, {_ENCODING_HINT}")
                    yield line
        except UnicodeError:
            raise ValueError(f"{self.path} is not {self.encoding} text: {_ENCODING_HINT}") from None
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}: {_ENCODING_HINT}") from None
