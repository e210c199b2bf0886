"""Open the zip archive that a Word or OpenDocument file is, within the limits, and parse its XML with lxml."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.limits import MEGABYTE, check_tag_count, count_tags

Element: TypeAlias = Any
"""An element of lxml, which has no type annotations."""

MOST_XML = 64 * MEGABYTE


class DamagedError(Exception):
    """A document's structure is broken."""


class OfficeArchive:
    """The parts of one document. Only those that are read count against the limits, so pictures do not."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self.path = path
        self.names = set(archive.namelist())
        self._archive = archive
        self._size = 0
        self._tags = 0

    def read(self, name: str) -> bytes:
        if name not in self.names:
            raise DamagedError
        # Office files use no other packing, and zipfile would unpack another without any bound.
        if self._archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DamagedError
        with self._archive.open(name) as part:
            content = part.read(MOST_XML - self._size + 1)
        self._size += len(content)
        self._tags += count_tags(content)
        check_xml_size(self.path, self._size, self._tags)
        return content

    def xml(self, name: str) -> Element:
        return parse_xml(self.read(name))


@contextmanager
def open_archive(file: TextFile, kind: str) -> Iterator[OfficeArchive]:
    """Open a document. `kind` names it in the error for a damaged one, as in "a Word document"."""
    with file.open_seekable() as stream, reporting_damage(file, kind), zipfile.ZipFile(stream) as archive:
        yield OfficeArchive(file.path, archive)


@contextmanager
def reporting_damage(file: TextFile, kind: str) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for a password, and OSError for an offset outside the file.
    except (DamagedError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, UnicodeError) as error:
        raise ValueError(f"{file.path} is damaged, or is not {kind}; save it again, with no password") from error


def check_xml_size(path: Path, size: int, tags: int) -> None:
    if size > MOST_XML:
        raise ValueError(f"{path} holds over {MOST_XML // MEGABYTE} MB of XML; save it as plain text, or in chapters")
    check_tag_count(path, tags)


def parse_xml(content: bytes) -> Element:
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        raise DamagedError from error
    if root.getroottree().docinfo.doctype:  # no office file has one, and its entities could hide text
        raise DamagedError
    return root


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
