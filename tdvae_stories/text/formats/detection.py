"""Tell a file's format from its name and its first lines."""

import re
from codecs import BOM_UTF8
from itertools import islice

from tdvae_stories.text.formats.corpora import BOOK_TITLE
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.records import find_header
from tdvae_stories.text.formats.rocstories import has_sentence_columns

# Of files that hold the same text, the one whose suffix comes first is read.
DRAFT_SUFFIXES = (
    *(".md", ".markdown", ".fountain", ".txt", ".text", ".utf8"),
    *(".docx", ".odt", ".fodt", ".rtf", ".html", ".htm", ".xhtml"),
)
RECORD_SUFFIXES = (".wp_target", ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet")
_FORMAT_OF_SUFFIX = {
    ".wp_target": "writingprompts",
    ".csv": "csv",
    ".parquet": "parquet",
    ".docx": "docx",
    ".odt": "odt",
    ".fodt": "odt",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".fountain": "fountain",
}
_AS_DOCUMENT = "save it as .docx or plain text"
_AS_TABLE = "save it as CSV"
_UNREAD = [
    (".pdf", b"%PDF-", f"a PDF; {_AS_DOCUMENT}"),
    (".epub", None, f"an EPUB book; {_AS_DOCUMENT}"),
    (".mobi .azw .azw3", None, f"a Kindle book; {_AS_DOCUMENT}"),
    (".doc", None, f"an old Word document (.doc); {_AS_DOCUMENT}"),
    (".pages", None, f"a Pages document; {_AS_DOCUMENT}"),
    (".wpd .wps", None, f"a WordPerfect or Works document; {_AS_DOCUMENT}"),
    (".gdoc", None, f"a link to a Google document; {_AS_DOCUMENT}"),
    (".scrivx .scriv", None, "a Scrivener project; compile or export it"),
    (".msk", None, "a manuskript project; compile or export it"),
    (".nwx .nwd", None, "part of a novelWriter project; compile or export it"),
    (".fdx", None, "a Final Draft script; save it as Fountain or plain text"),
    (".xlsx .xls", None, f"an Excel workbook; {_AS_TABLE}"),
    (".ods .numbers", None, f"a spreadsheet; {_AS_TABLE}"),
    (".arrow .feather", b"ARROW1", "an Arrow table; save it as Parquet or JSON Lines"),
    (".png .jpg .jpeg", (b"\x89PNG", b"\xff\xd8\xff"), "a picture; save its words as plain text"),
    (".zip .tar .tgz .7z .rar .bz2 .xz .zst", b"PK\x03\x04", "an archive; unpack it, and pass the file or folder"),
    ("", b"\xd0\xcf\x11\xe0", f"an old or password-protected Office file; {_AS_DOCUMENT}, with no password"),
    ("", b"\x1f\x8b", "gzipped; add .gz to its name"),
]
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:')
_HTML_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)\b", re.IGNORECASE)


def format_of(file: TextFile) -> str:
    """Return the name of the file's reader. A format that has none is an error that says what to save it as."""
    with file.open() as stream:
        start = stream.read(16).removeprefix(BOM_UTF8)
    if start.startswith(b"{\\rtf"):  # also what many a .doc holds
        return "rtf"
    if start.startswith(b"PAR1") and not file.suffix:
        return "parquet"
    if file.suffix == ".wp_source":
        raise ValueError(f"{file.path} holds prompts; pass the .wp_target file beside it")
    is_office_archive = file.suffix in (".docx", ".odt") and start.startswith(b"PK")
    if problem := why_unread(file, b"" if is_office_archive else start):
        raise ValueError(f"{file.path} is {problem}")
    return _FORMAT_OF_SUFFIX.get(file.suffix) or _format_of_text(file)


def why_unread(file: TextFile, start: bytes = b"") -> str | None:
    """Say what the file is and what to do with it, if its name or first bytes show a format that is not read."""
    by_name = (problem for suffixes, _, problem in _UNREAD if file.suffix in suffixes.split())
    by_bytes = (problem for _, signature, problem in _UNREAD if signature and start.startswith(signature))
    return next(by_name, None) or next(by_bytes, None)


def _format_of_text(file: TextFile) -> str:
    head = [line for _, line in islice(file.filled_lines(), 5)] or [""]
    start = "\n".join(line[:1000] for line in head)
    if file.suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(start):
        first = head[0].strip()
        is_one_value = first.startswith("[") or first == "{" or (file.suffix == ".json" and not _has_records(head))
        return "json" if is_one_value and first else "jsonl"
    if start.startswith(BOOK_TITLE) or re.fullmatch(r"cbt_(train|valid|test)\.txt", file.name):
        return "cbt"
    if re.match(r"\d+\t/m/", start) or file.name == "booksummaries.txt":
        return "cmu_books"
    if all(re.fullmatch(r"\d{2,}\t[^\t]+", line) for line in head) or file.name == "plot_summaries.txt":
        return "cmu_movies"
    if file.suffix == ".tsv" or any(find_header(line[:1000], has_sentence_columns) for line in head):
        return "csv"
    return "html" if _HTML_START.match(start) else "text"


def _has_records(head: list[str]) -> bool:
    return len(head) > 1 and head[0].rstrip().endswith("}")
