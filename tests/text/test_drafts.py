import zipfile

import pytest

from tdvae_stories.text import as_story, read_draft

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_docx(path, body, **parts):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in {"document": f"<w:body>{body}</w:body>", **parts}.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {WORD}>{xml}</w:{name}>")
    return path


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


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
    story = read_draft(tmp_path)
    assert story.chapters == [("The well", 0), ("The thaw", 4), ("ch10", 6), ("Chapter 11", 7)]
    assert (story.headings, story.scene_starts) == ([0, 2, 4, 7], [1, 3, 5, 6, 8])
    assert places(story)[3:7] == [("ch1.md", 7, 1), ("ch2.md", 1, 1), ("ch2.md", 2, 1), ("ch10.txt", 1, 1)]
    assert story.text[slice(*story.spans[-1])] == "Wait."


def test_a_chapter_that_cannot_be_read_is_not_dropped_in_silence(tmp_path):
    for name in ("1.txt", "1.pdf", "2.odt"):
        write(tmp_path / name, "Go.")
    with pytest.warns(UserWarning, match=r"left out .*2\.odt") as warned:
        assert read_draft(tmp_path).sentences == ["Go."]
    assert len(warned) == 1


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


def test_html_keeps_headings_and_breaks(tmp_path):
    story = read_draft(write(tmp_path / "a.html", "<h2>The<br>thaw</h2>\n<p>Go &amp; see\n<p>Sit.</p><hr>Run."))
    assert story.text == "## The thaw\n\nGo & see\n\nSit.\n\n* * *\n\nRun."
    assert (story.chapters, story.scene_starts) == ([("The thaw", 0)], [1, 3])


def test_word_as_it_reads_with_changes_accepted(tmp_path):
    path = write_docx(
        tmp_path / "a.docx",
        f'<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr>{run("The long thaw")}</w:p>'
        f"<w:p>{run('Zoë ')}<w:del><w:r><w:delText>slept</w:delText></w:r></w:del><w:ins>{run('woke')}</w:ins>"
        f'{run(".")}<w:r><w:commentReference w:id="1"/><w:footnoteReference w:id="2"/></w:r>'
        f"<w:moveFrom>{run(' It rained.')}</w:moveFrom></w:p><w:p><w:moveTo>{run('It rained.')}</w:moveTo></w:p>",
        comments=f'<w:comment w:id="1"><w:p>{run("Too early?")}</w:p></w:comment>',
        footnotes=f'<w:footnote w:id="2"><w:p>{run("At six.")}</w:p></w:footnote>',
    )
    before = path.read_bytes()
    story = read_draft(path)
    assert story.sentences == ["The long thaw", "Zoë woke.", "It rained."]
    assert (story.headings, story.paragraph_starts, story.chapters) == ([0], [0, 1, 2], [("The long thaw", 0)])
    assert path.read_bytes() == before


@pytest.mark.parametrize(("body", "times", "cause"), [("<w:p>", 1, "damaged"), (" ", 40 * 2**20, "over 32 MB")])
def test_a_bad_word_file_gets_one_line(body, times, cause, tmp_path):
    with pytest.raises(ValueError, match=rf"\A.*{cause}.*\Z"):
        read_draft(write_docx(tmp_path / "a.docx", body * times))
