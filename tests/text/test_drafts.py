import pytest

from tdvae_stories.text import as_story, read_draft


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


def places(story):
    return [story.locate(start) for start, _ in story.spans]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "above", ["---\ntitle: Go\n---\n", "Go.\n*** START OF THE PROJECT GUTENBERG EBOOK GO ***\nProduced by Go\n"]
)
def test_spans_point_into_the_file(above, end, tmp_path):
    text = f"\ufeff{above}\nGo. She\nwent.\n\n  “Why?”\n".replace("\n", end)
    story = as_story(write(tmp_path / "a.md", text))
    assert story.text == text
    assert [text[start:stop] for start, stop in story.spans] == ["Go.", f"She{end}went.", "“Why?”"]
    assert places(story) == [("a.md", 5, 1), ("a.md", 5, 5), ("a.md", 8, 3)]


def test_a_string_has_lines_but_no_file():
    story = as_story("\ufeffGo. Stay.\nRun.")
    assert places(story) == [(None, 1, 1), (None, 1, 5), (None, 2, 1)]
    with pytest.raises(ValueError, match="outside the text"):
        story.locate(99)


def test_a_folder_is_one_story(tmp_path):
    write(tmp_path / "ch10.txt", "Hide.\n\nChapter 11\nWait.")
    write(tmp_path / "ch1.md", "# The well\n\nGo.\n\n## Later\n\nSit.\r")
    write(tmp_path / "ch2.md", "# The thaw\nRun.")
    write(tmp_path / "ch3.md", "")
    write(tmp_path / "names.csv", "name,age\nAnn,9")
    with pytest.warns(UserWarning, match=r"left out names\.csv"):
        story = read_draft(tmp_path)
    assert story.chapters == [("The well", 0), ("The thaw", 4), ("ch10", 6), ("Chapter 11", 7)]
    assert (story.headings, story.scene_starts) == ([0, 2, 4, 7], [1, 3, 5, 6, 8])
    assert places(story)[3:7] == [("ch1.md", 7, 1), ("ch2.md", 1, 1), ("ch2.md", 2, 1), ("ch10.txt", 1, 1)]
    assert story.text[slice(*story.spans[-1])] == "Wait."


@pytest.mark.parametrize(
    ("text", "chapters"),
    [
        ("# Book\n## Chapter 1\nGo.\n### Noon\nSit.\n## Thaw\nRun.", [("Chapter 1", 1), ("Thaw", 5)]),
        ("# Book\nGo.\n## Well\nSit.\n## Thaw\nRun.", [("Well", 2), ("Thaw", 4)]),
        ("Well\n====\nGo.\n\nThaw\n====\nRun.", [("Well", 0), ("Thaw", 2)]),
        ("Part One\n\nChapter 1\n\nThe Well\n\nGo.\n\n2\n\nRun.", [("Chapter 1", 1)]),
        ("I\n\nGo.\n\nII\n\nRun.", [("I", 0), ("II", 2)]),
        ("INT. MILL - DAY\n\nGo.\n\n* * *\n\nScene 2\n\nRun.", []),
    ],
)
def test_chapters(text, chapters):
    assert as_story(text).chapters == chapters


@pytest.mark.parametrize(
    ("content", "cause"), [('{"text": "A."}\n{"text": "B."}', "more than one story"), ("\n", "holds no sentence")]
)
def test_a_draft_is_exactly_one_story(content, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        read_draft(write(tmp_path / "a.jsonl", content))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_fountain(end, tmp_path):
    text = (
        "Title:\n    Low Tide\nAuthor: Anon\n\n# Act one\n\nINT. MILL - DAY #1#\n\n!Rae pours [[cold?]] tea.\n\n"
        "RAE (softly) ^\nmilk?\n\n===\n\n> CUT TO:\n\n.under the pier\n\n@McCoy\n~Row on.\n\n>THE END<\n"
    ).replace("\n", end)
    story = read_draft(write(tmp_path / "a.fountain", text))
    assert "|".join(story.sentences) == (
        "INT. MILL - DAY|Rae pours tea.|RAE (softly)|milk?|CUT TO:|under the pier|McCoy|Row on.|THE END"
    )
    assert (story.text, story.headings, story.scene_starts) == (text, [0, 5], [1, 6])
    assert places(story)[1] == ("a.fountain", 9, 2)


def test_fountain_headings_have_any_case_but_are_never_speech(tmp_path):
    text = "int. barn\n\nGo.\n\nRAE\nEst. 1920, it says.\n\next yard - day #2#\n\nSit.\n\n.the pier. Later\n\nRun."
    story = read_draft(write(tmp_path / "a.fountain", text))
    assert [story.sentences[index] for index in story.headings] == ["int. barn", "ext yard - day", "the pier. Later"]


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("CONTENTS\n\nI. The Ice . . . 1\nII. The Thaw\t9\n\n1\n\nThe Ice\n\nGo.\n\n2\n\nThe Thaw\n\nSit.",
         "1|The Ice|Go.|2|The Thaw|Sit."),
        ("Contents\nChapter 1\nChapter 2\n\nChapter 1\n\nGo.\n\nChapter 2\n\nSit.", "Chapter 1|Go.|Chapter 2|Sit."),
        ("Contents\n\nOne key.\n\nOne map.", "Contents|One key.|One map."),
        ("Nora?\n\nTom!\n\n# Nora\n\nGo.\n\n# Tom\n\nSit.", "Nora?|Tom!|Nora|Go.|Tom|Sit."),
        ("Go.[a] Sit[b] down.\r\n[a]Too early?\r\nYes.\r\n[b]Cut.", "Go.|Sit down."),
        ("Choose.\n[a]Go.\n[b]Sit.", "Choose.|[a]Go.|[b]Sit."),
    ],
)  # fmt: skip
def test_contents_and_exported_comments_are_left_out_of_plain_text(text, marked, tmp_path):
    assert read_draft(write(tmp_path / "a.txt", text)).sentences == marked.split("|")
