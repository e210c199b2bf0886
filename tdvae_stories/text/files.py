"""Read lines from plain or gzipped files."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path

import fsspec

_ENCODING_HINT = "pass its encoding with the `encoding` option, such as cp1252 or utf-16"


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str = "utf-8"

    @property
    def name(self) -> str:
        """The name that tells the format: lower case, without `.gz`."""
        return self.path.name.lower().removesuffix(".gz")

    def lines(self) -> Iterator[str]:
        compression = "gzip" if self.path.suffix.lower() == ".gz" else None
        try:
            with fsspec.filesystem("file").open(
                str(self.path), "rt", compression=compression, encoding=self.encoding
            ) as file:
                for number, line in enumerate(file, 1):
                    if "\0" in line:
                        raise self.error(number, f"found a NUL byte; if this is text, {_ENCODING_HINT}")
                    yield line.removeprefix("\ufeff")
        except UnicodeError:
            raise ValueError(f"{self.path} is not {self.encoding} text: {_ENCODING_HINT}") from None
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}: {_ENCODING_HINT}") from None
        except (BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.path} is not a whole gzip file: {error}") from None

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, with their numbers."""
        return ((number, line.rstrip("\n")) for number, line in enumerate(self.lines(), 1) if line.strip())

    def error(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {line}: {problem}")
