"""Check that each of a set of costly files is read or refused within 10 processor seconds and 1 GB.

python benchmarks/limits.py

Each file is read in a process of its own, whose data is capped at 1 GB. It needs Linux.
"""

import argparse
import gzip
import io
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow
import pyarrow.parquet
from reading import docx, odt

MEGABYTE = 2**20
MOST_SECONDS = 10
READER = """
import re, resource, sys, time
from pathlib import Path

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from tdvae_stories.text import read_draft, read_stories

path = Path(sys.argv[1])
try:
    _ = read_draft(path).chapters if path.name.startswith("draft") else sum(1 for _ in read_stories(path))
    outcome = "read"
except ValueError as error:
    outcome = "out of memory" if "damaged" in str(error) else "refused"  # a parser may report it as damage
peak = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
print(outcome, time.process_time(), int(peak) // 1024, sep=",")
"""


def parquet(column: Any, **options: Any) -> bytes:
    file = io.BytesIO()
    table = pyarrow.table({"text": column})
    pyarrow.parquet.write_table(table, file, compression="zstd", store_schema=False, **options)
    return file.getvalue()


def repeated(text: str, count: int) -> pyarrow.Array:
    return pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * count), [text])


def one_list(values: pyarrow.Array) -> pyarrow.Array:
    return pyarrow.ListArray.from_arrays([0, len(values)], values)


def gzip_just_under(unit: bytes) -> bytes:
    return gzip.compress(unit * (MEGABYTE // len(unit)))


def wide_table(columns: int) -> bytes:
    header = ",".join(f"sentence{number}" for number in range(1, columns + 1))
    return f"{header}\n{','.join(['Go.'] * columns)}\n".encode()


def many_attributes(count: int) -> bytes:
    return " ".join(f'a{number}="1"' for number in range(count)).encode()


WORD_PROSE = b"<w:p><w:r><w:t>Go home.</w:t></w:r></w:p>"
CASES: list[tuple[str, str, Callable[[], bytes]]] = [
    ("Parquet: a 30 MB text, in 100 rows", "stories.parquet", lambda: parquet(repeated("a" * 30 * MEGABYTE, 100))),
    (
        "Parquet: a 1 MB text, 5,000 times in one row",
        "stories.parquet",
        lambda: parquet(one_list(repeated("a" * MEGABYTE, 5000))),
    ),
    ("Parquet: 20 million empty rows", "stories.parquet", lambda: parquet(pyarrow.nulls(20_000_000, pyarrow.string()))),
    ("gzip: 4 GB of spaces", "draft.txt.gz", lambda: gzip.compress(b" " * 16 * MEGABYTE) * 256),
    ("gzip: 32 MB of short sentences", "draft.txt.gz", lambda: gzip.compress(b"Go. " * 8 * MEGABYTE)),
    ("gzip: 1 MB of short sentences", "draft.txt.gz", lambda: gzip_just_under(b"Go. ")),
    ("gzip: 1 MB of short paragraphs", "draft.txt.gz", lambda: gzip_just_under(b"Go.\n\n")),
    ("gzip: 1 MB of short stories", "stories.jsonl.gz", lambda: gzip_just_under(b'{"text":"Go."}\n')),
    ("Word: 300,000 empty paragraphs", "draft.docx", lambda: docx(b"<w:p/>" * 300_000 + WORD_PROSE)),
    ("Word: 1.9 million tags", "draft.docx", lambda: docx(b"<w:p><w:r/></w:p>" * 630_000 + WORD_PROSE)),
    ("Word: 5 million tags", "draft.docx", lambda: docx(b"<w:p/>" * 5_000_000)),
    ("Word: 100 MB of XML", "draft.docx", lambda: docx(b" " * 100 * MEGABYTE)),
    ("Word: 60 MB of text", "draft.docx", lambda: docx(WORD_PROSE.replace(b"Go home.", b"Go.\t" * 250) * 60_000)),
    (
        "OpenDocument: 1.9 million tags",
        "draft.odt",
        lambda: odt(b"<text:p>Go." + b"<text:s/>" * 1_900_000 + b"</text:p>"),
    ),
    ("OpenDocument: 60 MB of text", "draft.odt", lambda: odt((b"<text:p>" + b"G " * 500 + b"</text:p>") * 60_000)),
    ("HTML: 3 million tags", "draft.html", lambda: b"<br>" * 3_000_000),
    ("HTML: 1 million nested elements", "draft.html", lambda: b"<div>" * 1_000_000),
    ("HTML: 500,000 stray end tags, 1,900 deep", "draft.html", lambda: b"<span>" * 1900 + b"Go." + b"</i>" * 500_000),
    ("HTML: 200,000 attributes of one tag", "draft.html", lambda: b"<p " + many_attributes(200_000) + b">Go."),
    ("RTF: 1 million nested groups", "draft.rtf", lambda: b"{\\rtf1 " + b"{" * 1_000_000 + b"Go."),
    ("Markdown: 1 million brackets", "draft.md", lambda: b"[" * 1_000_000),
    ("Markdown: 290,000 nested lists", "draft.md", lambda: b"- " * 290_000 + b"Go."),
    ("Text: 1 million accents on one letter", "draft.txt", lambda: ("a" + "\u0301\u0316" * 500_000).encode()),
    ("CSV: 100,000 columns", "stories.csv", lambda: wide_table(100_000)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    options = parser.parse_args()

    failures = []
    print("| File | Size, KB | Outcome | Processor time, s | Peak memory, MB |\n|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        for title, name, content in CASES:
            if options.only not in title:
                continue
            path = Path(folder, name)
            kilobytes = path.write_bytes(content()) / 1024
            result = subprocess.run([sys.executable, "-c", READER, path], capture_output=True, text=True, check=False)
            outcome, seconds, megabytes = result.stdout.strip().split(",") if result.stdout else ("killed", "nan", "")
            print(f"| {title} | {kilobytes:,.1f} | {outcome} | {float(seconds):.1f} | {megabytes} |", flush=True)
            if outcome not in ("read", "refused") or float(seconds) > MOST_SECONDS:
                failures.append(title)
    if failures:
        sys.exit(f"past the limits: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
