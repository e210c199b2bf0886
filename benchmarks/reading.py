"""Check that reading takes linear time: a file ten times the size may take at most twelve times as long.

python benchmarks/reading.py
"""

import argparse
import csv
import gc
import gzip
import io
import json
import random
import sys
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import pyarrow
import pyarrow.parquet

from tdvae_stories.text import read_draft, read_stories

LARGEST_RATIO = 12
SENTENCES = [
    "Ines locked shed {} and walked back through the snow.",
    '"Who took the {} nails?" asked Dr. Pell.',
    "Nobody had seen the *barge* for {} days -- or so they said.",
    "It weighed {} lbs. and it didn't float.",
]


def write_paragraphs(count: int) -> list[str]:
    rng = random.Random(0)
    return [" ".join(line.format(rng.randrange(999)) for line in rng.choices(SENTENCES, k=5)) for _ in range(count)]


def each(template: str, before: str = "", after: str = "") -> Callable[[list[str]], bytes]:
    """Return a format that puts each paragraph in `template`, at its @."""
    return lambda paragraphs: (before + "".join(template.replace("@", text) for text in paragraphs) + after).encode()


def zipped(parts: dict[str, bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def docx(body: bytes) -> bytes:
    links = b'<Relationships><Relationship Type="officeDocument" Target="word/document.xml"/></Relationships>'
    start = b'<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><w:body>'
    return zipped({"_rels/.rels": links, "word/document.xml": start + body + b"</w:body></w:document>"})


def odt(body: bytes) -> bytes:
    start = b'<document xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0"><body><text>'
    return zipped({"content.xml": start + body + b"</text></body></document>"})


def as_json_lines(paragraphs: list[str]) -> bytes:
    return "".join(json.dumps({"text": text}) + "\n" for text in paragraphs).encode()


def as_csv(paragraphs: list[str]) -> bytes:
    file = io.StringIO()
    csv.writer(file).writerows([text] for text in ["text", *paragraphs])
    return file.getvalue().encode()


def as_parquet(paragraphs: list[str]) -> bytes:
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"text": paragraphs}), file)
    return file.getvalue()


GUTENBERG = "*** {} OF THE PROJECT GUTENBERG EBOOK ***\n\n"
DRAFTS = {
    "draft.txt": each("@\r\n"),
    "one-paragraph.txt": each("@ "),
    "draft.md": each("## Chapter 1\n\n@ <!-- a note -->\n\n", "---\ntitle: Snow\n---\n"),
    "gutenberg.txt": each("@\n\n", GUTENBERG.format("START"), GUTENBERG.format("END")),
    "draft.fountain": each("INT. SHED - DAY\n\nINES\n@ [[a note]]\n\n"),
    "draft.html": each("<p>@</p>\n"),
    "draft.rtf": each("@\\par\n", "{\\rtf1\\ansi ", "}"),
    "draft.docx": lambda paragraphs: docx(each("<w:p><w:r><w:t>@</w:t></w:r></w:p>")(paragraphs)),
    "draft.odt": lambda paragraphs: odt(each("<text:p>@</text:p>")(paragraphs)),
}
CORPORA = {
    "stories.txt": each("@\n<|endoftext|>\n"),
    "stories.jsonl": as_json_lines,
    "stories.jsonl.gz": lambda paragraphs: gzip.compress(as_json_lines(paragraphs)),
    "stories.json": lambda paragraphs: json.dumps([{"text": text} for text in paragraphs], indent=2).encode(),
    "stories.csv": as_csv,
    "stories.parquet": as_parquet,
    "stories.wp_target": each("@\n"),
    "booksummaries.txt": each("11\t/m/0\tTitle\tAuthor\t1945\t{}\t@\n"),
    "plot_summaries.txt": each("11\t@\n"),
    "cbt_train.txt": each("_BOOK_TITLE_ : a\n@\n"),
}


def write(path: Path, paragraphs: list[str]) -> Path:
    path.parent.mkdir(exist_ok=True)
    if path.name == "chapters":
        path.mkdir()
        for start in range(0, len(paragraphs), 20):
            (path / f"chapter{start}.txt").write_bytes(DRAFTS["draft.txt"](paragraphs[start : start + 20]))
    else:
        path.write_bytes((DRAFTS | CORPORA)[path.name](paragraphs))
    return path


def cpu_seconds(path: Path) -> float:
    """Return the time to read a corpus, or to read a draft and find its chapters and every sentence's line."""
    gc.collect()
    start = time.process_time()
    if path.name in CORPORA:
        sum(1 for _ in read_stories(path))
    else:
        story = read_draft(path)
        _ = story.chapters, [story.locate(offset) for offset, _ in story.spans]
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paragraphs", type=int, default=300, help="in the smaller file; each has five sentences")
    parser.add_argument("--repeats", type=int, default=3, help="the quickest counts")
    options = parser.parse_args()

    ratios = []
    print("| File | n, s | 10n, s | Ratio |\n|---|---|---|---|")
    with TemporaryDirectory() as folder:
        for name in [*DRAFTS, "chapters", *CORPORA]:
            sizes = options.paragraphs, 10 * options.paragraphs
            paths = [write(Path(folder, str(size), name), write_paragraphs(size)) for size in sizes]
            # The small file is read ten times a round, so that both timings are open to the same noise.
            rounds = [
                (fmean(cpu_seconds(paths[0]) for _ in range(10)), cpu_seconds(paths[1])) for _ in range(options.repeats)
            ]
            small, large = map(min, zip(*rounds, strict=True))
            ratios.append(large / small)
            print(f"| `{name}` | {small:.3f} | {large:.3f} | {ratios[-1]:.1f} |", flush=True)
    if max(ratios) > LARGEST_RATIO:
        sys.exit(f"a ratio is above {LARGEST_RATIO}")


if __name__ == "__main__":
    main()
