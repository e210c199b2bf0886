import pytest

from tdvae_stories.text.formats.readers import story_files


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"text": "A."}' if "stories" in name else "{}")


def names(folder):
    return [path.relative_to(folder).as_posix() for path in story_files(folder)]


def test_numbers_sort_as_numbers(tmp_path):
    ordered = ["ch1.txt", "ch1b.txt", "Ch2.docx", "ch10.md", "part 2/a.txt", "part 10/a.txt"]
    make(tmp_path, *reversed(ordered))
    assert names(tmp_path) == ordered


def test_links_are_followed_once(tmp_path):
    make(tmp_path, "books/a.txt", "more/b.txt", "private/c.txt")
    for link, target in [("books/more", "more"), ("more/back", "books"), ("books/up", "."), ("books/x", "books/x")]:
        (tmp_path / link).symlink_to(tmp_path / target)
    assert names(tmp_path / "books") == ["a.txt", "more/b.txt"]


@pytest.mark.parametrize(
    "others",
    [
        ["~$b.docx"],
        ["a.docx"],
        ["README.md", "LICENSE.txt"],
        ["stories.json", "report.html", "paper.pdf", "scores.parquet"],
        ["run/config.yaml", "run/logs/metrics.csv"],
        ["run/config.yaml", "run/last.ckpt", "run/notes.md"],
        ["saved/config.json", "saved/weights-0a.safetensors", "saved/merges.txt"],
    ],
)
def test_what_is_passed_over(others, tmp_path):
    make(tmp_path, "a.txt", "site/config.yaml", "site/b.txt", *others)
    assert names(tmp_path) == ["a.txt", "site/b.txt"]


@pytest.mark.parametrize(
    "files",
    [
        ["data/train.parquet", "README.md", "stories.json"],
        ["stories.json", "info.json", "report.html"],
        ["one.html", "info.json"],
        ["README.md", "info.json"],
    ],
)
def test_other_formats_are_read_where_they_are_all_there_is(files, tmp_path):
    make(tmp_path, *files)
    assert names(tmp_path) == files[:1]


def test_a_folder_of_unread_formats_names_one(tmp_path):
    make(tmp_path, "one.pdf")
    with pytest.raises(ValueError, match=r"no story files: one\.pdf is a PDF"):
        story_files(tmp_path)
