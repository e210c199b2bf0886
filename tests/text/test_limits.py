import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from text.office_files import docx, odt, paragraph, run

from tdvae_stories.text import normalise, read_draft, read_stories

MEGABYTE = 2**20
TOO_FAR = "unpacks to over 1 MB and over 30 times its size"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt.gz", lambda: gzip.compress(b"Go. " * MEGABYTE), TOO_FAR),
        ("a.docx", lambda: docx(paragraph(run("Go. " * MEGABYTE))), TOO_FAR),
        ("a.docx", lambda: docx(" " * 65 * MEGABYTE), "over 64 MB"),
        ("a.docx", lambda: docx("<w:p/>" * 2_000_001), "over 2,000,000 tags"),
        ("a.odt", lambda: odt("<text:p/>" * 2_000_001), "over 2,000,000 tags"),
        ("a.html", lambda: b"<br>" * 2_000_001, "over 2,000,000 tags"),
        ("a.html", lambda: b"<div>" * 3000 + b"Go.", "nests over 2,000"),
        ("a.md", lambda: b"[" * 300_001, "over 300,000"),
    ],
)
def test_a_file_past_a_limit_is_refused(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content())
    with pytest.raises(ValueError, match=rf"\A.*{name} .*{cause}.*\Z"):
        next(read_stories(tmp_path / name))


def repeated(count):
    return pa.DictionaryArray.from_arrays(pa.array([0] * count), [" " * (MEGABYTE // 2)])


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (lambda: [" " * 3 * MEGABYTE], {}),
        (lambda: repeated(64), {}),
        (lambda: pa.ListArray.from_arrays([0, 64], repeated(64)), {}),
        (lambda: pa.ListArray.from_arrays([0, 10**7], pa.nulls(10**7, pa.string())), {}),
        (lambda: [" " * (MEGABYTE // 2)] * 64, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        (lambda: [[" " * (MEGABYTE // 2)] * 64], {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    ],
)
def test_parquet_is_refused_before_it_is_unpacked(column, options, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": column()}), path, compression="zstd", store_schema=False, **options)
    unpacked = pa.total_allocated_bytes
    with pytest.raises(ValueError, match=TOO_FAR) as refusal:
        before = unpacked()
        list(read_stories(path))
    assert refusal.traceback  # which keeps alive whatever the reader had unpacked
    assert unpacked() - before < 16 * MEGABYTE


def test_a_large_corpus_is_not_held_to_a_fixed_size(tmp_path, monkeypatch):
    monkeypatch.setattr("tdvae_stories.text.formats.limits._ALWAYS_ALLOWED", 100)
    path = tmp_path / "a.wp_target.gz"
    path.write_bytes(gzip.compress("".join(f"Story {index}.\n" for index in range(500)).encode()))
    assert len(list(read_stories(path))) == 500


def test_empty_paragraphs_are_no_reason_to_refuse(tmp_path):
    (tmp_path / "a.docx").write_bytes(docx("<w:p/>" * 300_000 + paragraph(run("Go."))))
    assert read_draft(tmp_path / "a.docx").sentences == ["Go."]


def test_a_letter_keeps_thirty_accents():
    assert normalise("Go x" + "\u0316\u0301" * 500 + " on.") == "Go x" + "\u0316" * 15 + "\u0301" * 15 + " on."
    assert normalise("Go " + "—" * 50 + " on.") == "Go " + "—" * 50 + " on."
