"""One story in a Word, RTF or HTML file. Its `text` is what the document shows, with headings as Markdown."""

import re
import zipfile
from collections.abc import Iterator
from typing import BinaryIO

from tdvae_stories.text.formats.archives import MEGABYTE, check_unpacked_size
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.gutenberg import hide_gutenberg
from tdvae_stories.text.formats.html_text import html_text
from tdvae_stories.text.sentences import story_from
from tdvae_stories.text.story import Numbered

_MOST_XML = 64 * MEGABYTE  # it is parsed whole, into a tree many times its size
_TITLE_STYLES = "\n".join(
    f"p[style-name='{name}'] => h1:fresh" for name in ("Title", "Subtitle", "Chapter Title", "Chapter Heading")
)


def read_html(file: TextFile) -> Iterator[Numbered]:
    yield _document(html_text("".join(file.lines())))


def read_rtf(file: TextFile) -> Iterator[Numbered]:
    from striprtf.striprtf import rtf_to_text

    # Both become groups to ignore: striprtf would keep tracked deletions, and add a link's address to its words.
    source = re.sub(r"(?<!\\)\\(?:deleted|fldinst)(?![a-z0])", r"\\*\\ignored", "".join(file.lines()))
    try:
        text = rtf_to_text(source)
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"{file.path} is damaged RTF; save it again, or as .docx or plain text") from None
    # RTF writes an emoji as two halves, and its only line ends are those of paragraphs.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    yield _document(re.sub(r"\n+", "\n\n", text).strip())


def read_docx(file: TextFile) -> Iterator[Numbered]:
    """With tracked changes accepted, and without comments, footnotes, headers and pictures."""
    import mammoth

    damaged = ValueError(f"{file.path} is damaged, or is not a Word document; save it again as .docx")
    with file.open_seekable() as stream:
        try:
            _check_size(file, stream)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
            raise damaged from None
        try:
            page = mammoth.convert_to_html(
                stream, style_map=_TITLE_STYLES, include_embedded_style_map=False, convert_image=lambda image: []
            )
        except Exception as error:  # mammoth passes on whatever a broken part raises
            raise damaged from error
    yield _document(html_text(page.value))


def _check_size(file: TextFile, stream: BinaryIO) -> None:
    """The sizes that a zip file declares can be trusted, as no more than that is ever unpacked."""
    with zipfile.ZipFile(stream) as archive:
        parts = archive.infolist()
    check_unpacked_size(file.path, file.path.stat().st_size, sum(part.file_size for part in parts))
    if sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels"))) > _MOST_XML:
        raise ValueError(f"{file.path} unpacks to over {_MOST_XML // MEGABYTE} MB of XML; save it as plain text")


def _document(text: str) -> Numbered:
    return None, story_from(text, shown=hide_gutenberg(text))
