import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from text.office_files import docx, paragraph, run

from tdvae_stories.text import read_draft, read_stories
from tdvae_stories.text.formats.readers import story_files

REPORT = '<!doctype html><style></style>\n<article class="tdvae"><h1>No findings</h1></article>'


def make(folder, *names, content="Go."):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def names(folder):
    return [path.relative_to(folder).as_posix() for path in story_files(folder)]


def read(folder, **options):
    return [" ".join(story.sentences) for story in read_stories(folder, **options)]


@pytest.mark.parametrize(
    "ordered",
    [
        "ch1|ch1b|ch1c|Ch2|ch_3|ch10|part 2/a|part 10/a",
        "Prologue|Chapter One|Chapter Two|ChapterThree|Chapter Four|Chapter 5|Epilogue|Afterword",
        "Chapter Nineteen|Chapter Twenty|Chapter Twenty-One|Chapter Ninety|Chapter One Hundred and Two",
        "Preface|The Prologue|I|IV|V - The Ice|IX|X|XL|Epilogue",
        "book i/chapter v|book i/chapter ix|book ii/chapter i",
        "A Room|Sister|The Hound|Treasure",
        "Part A|Part B|Part C|Part D",
        "First Night|Second Night|Third Night|Fourth Night|Twelfth Night|Twenty-First Night",
        "Ice - Prologue|Ice - 1|Ice - 1.5|Ice - 2|Ice - Epilogue",
        "1 One Day|1 Two Days|2 Prologue",
    ],
)
def test_files_are_in_reading_order(ordered, tmp_path):
    files = [f"{name}.txt" for name in ordered.split("|")]
    make(tmp_path, *reversed(files))
    assert names(tmp_path) == files


def test_links_are_followed_once(tmp_path):
    make(tmp_path, "books/a.txt", "more/b.txt", "private/c.txt")
    for link, target in [("books/more", "more"), ("more/back", "books"), ("books/up", "."), ("books/x", "books/x")]:
        (tmp_path / link).symlink_to(tmp_path / target)
    assert names(tmp_path / "books") == ["a.txt", "more/b.txt"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("others", "content"),
    [
        (["~$b.docx", "cover.png", "Thumbs.db", "README.md", "LICENSE"], "No."),
        (["report.html"], REPORT),
        (["report.json"], '{"findings": [], "sentences": ["No."]}'),
        (["run/config.yaml", "run/logs/metrics.csv"], "No."),
        (["run/config.yaml", "run/last.ckpt", "run/notes.md"], "No."),
        (["saved/config.json", "saved/weights-0a.safetensors", "saved/merges.txt"], "No."),
    ],
)
def test_what_is_passed_over_in_silence(others, content, tmp_path):
    make(tmp_path, "a.txt")
    make(tmp_path, *others, content=content)
    assert read(tmp_path) == read_draft(tmp_path).sentences == ["Go."]


def test_a_readme_is_read_where_it_is_all_there_is(tmp_path):
    make(tmp_path, "README.md")
    assert read(tmp_path) == ["Go."]


def test_every_kind_of_story_file_is_read(tmp_path):
    make(tmp_path, "a.txt")
    make(tmp_path, "b.json", content=json.dumps([{"text": "Sit."}, {"text": "Run."}]))
    make(tmp_path, "c.html", content="<p>Hide.")
    pq.write_table(pa.table({"text": ["Wait."]}), tmp_path / "d.parquet")
    assert read(tmp_path) == ["Go.", "Sit.", "Run.", "Hide.", "Wait."]
    with pytest.warns(UserWarning, match=r"left out b\.json, d\.parquet"):
        assert read_draft(tmp_path).sentences == ["Go.", "Hide."]


@pytest.mark.parametrize("reader", [read, read_draft])
@pytest.mark.parametrize("name", ["a.pdf", "b.epub", "b.doc", "b.tex", "b", "tags.json", "b.scriv/Files/1.rtf"])
def test_what_is_left_out_is_named(name, reader, tmp_path):
    make(tmp_path, "a.txt")
    make(tmp_path, name, content='["wet", "cold"]')
    with pytest.warns(UserWarning, match=f"left out {name.partition('/')[0]} "):
        reader(tmp_path)
    assert names(tmp_path) == ["a.txt"]


def test_parquet_without_stories_is_named(tmp_path):
    make(tmp_path, "a.txt")
    pq.write_table(pa.table({"score": [1]}), tmp_path / "scores.parquet")
    with pytest.warns(UserWarning, match=r"left out scores\.parquet"):
        assert read(tmp_path) == ["Go."]


@pytest.mark.filterwarnings("error")
def test_the_same_text_under_one_name_is_read_once(tmp_path):
    make(tmp_path, "ch1.docx", content=docx(paragraph(run("“Go.”"))))
    make(tmp_path, "ch1.rtf", content=r'{\rtf1 "Go."}')
    make(tmp_path, "ch2.md", content="# The thaw\n\n*Sit.*")
    make(tmp_path, "ch2.txt", "ch2.html", "ch3.txt", content="Sit.")
    assert read(tmp_path) == ['"Go."', "The thaw Sit.", "Sit."]
    assert [name for name, _ in read_draft(tmp_path).files] == ["ch1.docx", "ch2.md", "ch3.txt"]


def test_a_corpus_saved_twice_is_read_once(tmp_path):
    make(tmp_path, "a.csv", content="text\nGo.\nGo.")
    make(tmp_path, "a.jsonl", content='{"text": "Go."}\n{"text": "Sit."}')
    assert read(tmp_path) == ["Go.", "Go.", "Sit."]


def test_different_texts_under_one_name_are_both_read(tmp_path):
    make(tmp_path, "ch1.txt")
    make(tmp_path, "ch1.docx", content=docx(paragraph(run("Sit."))))
    assert read(tmp_path) == ["Go.", "Sit."]
    with pytest.warns(UserWarning, match=r"ch1\.txt and ch1\.docx"):
        assert read_draft(tmp_path).sentences == ["Go.", "Sit."]


@pytest.mark.parametrize("reader", [read, read_draft])
@pytest.mark.parametrize(
    ("files", "paths"),
    [
        (["a.scriv/a.scrivx", "a.scriv/Files/1/content.rtf"], [".", "a.scriv", "a.scriv/a.scrivx", "a.scriv/Files"]),
        (["a.msk", "a/MANUSKRIPT", "a/outline/0-One.md"], [".", "a.msk", "a", "a/outline"]),
        (["a/nwProject.nwx", "a/ToC.txt", "a/content/1f.nwd"], ["a", "a/nwProject.nwx", "a/content/1f.nwd"]),
    ],
)  # fmt: skip
def test_a_writing_programs_project_is_refused(files, paths, reader, tmp_path):
    make(tmp_path, *files)
    for path in paths:
        with pytest.raises(ValueError, match="project; compile or export it"):
            reader(tmp_path / path)


def test_an_export_inside_a_project_is_read(tmp_path):
    make(tmp_path, "nwProject.nwx", "build/a.txt")
    assert read(tmp_path / "build") == ["Go."]


def test_a_byte_order_mark_contradicts_another_encoding(tmp_path):
    make(tmp_path, "a.txt", content="Café.".encode("cp1252"))
    make(tmp_path, "b.txt", content="Café.".encode("utf-8-sig"))
    with pytest.raises(ValueError, match=r"b\.txt .*UTF-8.*cp1252"):
        read(tmp_path, encoding="cp1252")


def test_a_folder_of_unread_formats_names_one(tmp_path):
    make(tmp_path, "one.pdf")
    with pytest.raises(ValueError, match=r"no story files: one\.pdf is a PDF"):
        story_files(tmp_path)
