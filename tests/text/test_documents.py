import zipfile
from pathlib import Path

import pytest
from text.office_files import docx, odt, paragraph, run

from tdvae_stories.text import read_draft

SAVED = Path(__file__).parent / "documents"
HIVES = [
    "The winter hives",
    "The ice",
    "Ice closed the harbour.",
    "Una kept bees.",
    "She wrote to her cousin Zoë.",
    '"Come soon," it said.',
    "Six hives lived.",
    "Two were silent.",
    "Who goes there?",
    "A sledge came at dusk.",
]


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_draft(tmp_path / name)

    return read


def field(instruction, result):
    begin, separate, end = (f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end"))
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separate}{result}{end}"


@pytest.mark.parametrize("kind", ["docx", "odt", "rtf", "html"])
@pytest.mark.parametrize("program", ["libreoffice", "pandoc"])
def test_a_story_as_real_programs_save_it(program, kind):
    story = read_draft(SAVED / program / f"hives.{kind}")
    assert story.sentences == HIVES
    assert story.chapters == [("The ice", 1), ("Who goes there?", 8)]
    assert story.scene_starts == [2, 6, 9]


def test_the_sources_of_those_files():
    assert read_draft(SAVED / "hives.fodt").sentences == HIVES
    assert read_draft(SAVED / "hives.md").sentences == HIVES[1:]  # its title is front matter


@pytest.mark.parametrize(
    ("body", "marked"),
    [
        (paragraph(run("Go "), f'<w:fldSimple w:instr="REF a">{run("home")}</w:fldSimple>', run(".")), "Go home."),
        (paragraph(f'<w:dir w:val="ltr"><w:bdo>{run("Go home.")}</w:bdo></w:dir>'), "Go home."),
        (paragraph(run("See the"), '<w:r><w:br w:type="page"/></w:r>', run("harbour.")), "See the harbour."),
        (paragraph(run("See the"), "<w:r><w:cr/></w:r>", run("harbour.")), "See the harbour."),
        (paragraph(run("A sea"), "<w:r><w:noBreakHyphen/></w:r>", run("dog.")), "A sea-dog."),
        (paragraph('<w:pPr><w:framePr w:dropCap="drop"/></w:pPr>', run("I")) + paragraph(run("ce came.")), "Ice came."),
        (paragraph("<w:pPr><w:rPr><w:del/></w:rPr></w:pPr>", run("Go ")) + paragraph(run("home.")), "Go home."),
        (paragraph("<w:pPr><w:rPr><w:del/></w:rPr></w:pPr>", run("Go")) + "<w:p/>" + paragraph(run("Sit")), "Go|Sit"),
        (paragraph(run("Go.", '<w:vanish w:val="0"/>'), run(" No.", "<w:vanish/>")), "Go."),
        (paragraph(f"<w:moveFrom>{run('Sit. ')}</w:moveFrom>", run("Go."), f"<w:moveTo>{run(' Sit.')}</w:moveTo>"),
         "Go.|Sit."),
        (paragraph(field("TOC \\o", run("One") + field("PAGEREF a", run("1")) + run("Two"))) + paragraph(run("Go.")),
         "Go."),
        (paragraph(run("Go "), field("HYPERLINK a", run("home."))), "Go home."),
        (paragraph(f"<w:r><w:ruby><w:rt>{run('tom')}</w:rt><w:rubyBase>{run('Tom.')}</w:rubyBase></w:ruby></w:r>"),
         "Tom."),
        (f"<w:tbl><w:tr><w:trPr><w:del/></w:trPr><w:tc>{paragraph(run('No.'))}</w:tc></w:tr></w:tbl>"
         + paragraph(run("Go.")), "Go."),
        (paragraph(run("Go "), "<w:r><mc:AlternateContent>",
                   *(f"<mc:{kind}><w:txbxContent>{paragraph(run('A box.'))}</w:txbxContent></mc:{kind}>"
                     for kind in ("Choice", "Fallback")),
                   "</mc:AlternateContent></w:r>", run("home.")), "Go home.|A box."),
        ("".join(paragraph(run(text)) for text in ("Go.", "%%", "Sit.", "%%", "Run.")), "Go.|Sit.|Run."),
        ("".join(paragraph(run(text)) for text in ("Go.", "&lt;!--", "Sit.", "--&gt;")), "Go.|Sit."),
    ],
)  # fmt: skip
def test_word_gives_the_words_as_shown(body, marked, read):
    assert read("a.docx", docx(body)).sentences == marked.split("|")


def test_word_styles_are_inherited(read):
    styles = (
        '<w:style w:styleId="a"><w:name w:val="heading 2"/></w:style>'
        '<w:style w:styleId="b"><w:name w:val="Mine"/><w:basedOn w:val="a"/></w:style>'
        '<w:style w:styleId="c"><w:basedOn w:val="d"/><w:rPr><w:vanish/></w:rPr></w:style>'
        '<w:style w:styleId="d"><w:basedOn w:val="c"/></w:style>'
    )
    styled = [("b", "The thaw"), ("d", "No."), ("e", "Go.")]
    body = "".join(paragraph(f'<w:pPr><w:pStyle w:val="{style}"/></w:pPr>', run(text)) for style, text in styled)
    assert read("a.docx", docx(body, styles)).text == "## The thaw\n\nGo."


@pytest.mark.parametrize(("name", "chunk"), [("a.html", "<p>Sit.</p>"), ("a.rtf", r"{\rtf1 Sit.}"), ("a.txt", "Sit.")])
def test_word_reads_an_embedded_text(name, chunk, read):
    body = paragraph(run("Go.")) + '<w:altChunk r:id="chunk"/>' + paragraph(run("Run."))
    assert read("a.docx", docx(body, chunk=(name, chunk))).sentences == ["Go.", "Sit.", "Run."]


def test_word_names_an_embedded_file_that_it_cannot_read(read):
    with pytest.warns(UserWarning, match=r"left out word/a\.mht.*a\.docx"):
        read("a.docx", docx(paragraph(run("Go.")) + '<w:altChunk r:id="chunk"/>', chunk=("a.mht", "Sit.")))


def test_word_in_its_strict_form(read, tmp_path):
    (tmp_path / "loose.docx").write_bytes(docx(paragraph(run("Go."), run(" No.", "<w:vanish/>"))))
    loose = b"http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(tmp_path / "loose.docx") as old, zipfile.ZipFile(tmp_path / "a.docx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(loose, b"http://purl.oclc.org/ooxml/wordprocessingml/main"))
    assert read_draft(tmp_path / "a.docx").sentences == ["Go."]


@pytest.mark.parametrize(
    ("body", "marked"),
    [
        ('<text:p>Go<text:s text:c="2000000000"/>on<text:tab/>home.</text:p>', "Go on home."),
        ('<text:p>Go <new:control xmlns:new="urn:new">on</new:control> home.</text:p>', "Go on home."),
        ('<text:section text:display="none"><text:p>No.</text:p></text:section><text:p>Go.</text:p>', "Go."),
        ("<text:p>Go <draw:frame><draw:text-box><text:p>A box.</text:p></draw:text-box><svg:desc>No.</svg:desc>"
         "</draw:frame>home.</text:p>", "Go home.|A box."),
        ("<text:list><text:list-item><text:p>Go</text:p></text:list-item></text:list>\n<text:p>Sit.</text:p>",
         "Go|Sit."),
        ('<text:p>Go.<text:hidden-text text:is-hidden="true">No.</text:hidden-text></text:p>'
         '<text:p><text:hidden-paragraph text:is-hidden="true"/>No.</text:p>', "Go."),
    ],
)  # fmt: skip
def test_opendocument_gives_the_words_as_shown(body, marked, read):
    assert read("a.odt", odt(body)).sentences == marked.split("|")


@pytest.mark.parametrize(
    ("body", "marked"),
    [
        (r"Nora \deleted walked\deleted0 ran. Tom slept.", "Nora ran.|Tom slept."),
        (r"Nora \v walked\v0 ran. {\v No. {\v0 Tom}} \deleted woke\plain slept.", "Nora ran.|Tom slept."),
        (r"Nora \deleted walked.\par She \deleted0 ran.", "Nora ran."),
        (r"A \\deleted \{word\}.", r"A \deleted {word}."),
        ("Go\\\nSit.", "Go|Sit."),
        (r"See the\page harbour, and\line go \u-10179?\u-8704?.", "See the harbour, and go 😀."),
        (r"{\fonttbl{\f0 A;}{\f1\fcharset204 B;}}\f0 Zo\'eb {\f1\'e4\'e0}.", "Zoë да."),
        (r"{\shp{\*\shpinst{\sp{\sn a}{\sv 1}}{\shptxt A box.\par}}{\shprslt A box.\par}}Go.", "A box.|Go."),
        (r"\bullet\tab Ice\par\endash\tab Thaw\par\outlinelevel0 Ice\par Thaw\par\pard Go.", "Ice|Thaw|Go."),
        (r"{\pard\pvpara\dropcapli3\dropcapt1 I\par}\pard ce came.", "Ice came."),
    ],
)
def test_rtf_gives_the_words_as_shown(body, marked, read):
    assert read("a.rtf", r"{\rtf1\ansi " + body + "}").sentences == marked.split("|")


@pytest.mark.parametrize(
    ("page", "marked"),
    [
        ("<p><ruby>Tom<rt>tom</ruby> ran.<p>Go.", "Tom ran.|Go."),
        ("<p><ruby>Tom<rp>(<rt>tom<rp>)</ruby> ran.", "Tom ran."),
        ('<p>Go <span class="pagenum">[Pg 3] home.<p>Sit.', "Go home.|Sit."),
        ('<p>Go <span class="pagenum"><a id="p">[xiv]</a></span>home.', "Go home."),
        ("<p>Go.<span hidden>No.<p>Sit.", "Go.|Sit."),
        ("<body><p>Go.</body></html><p>Sit.", "Go.|Sit."),
        ('<p hidden>No.<p style="DISPLAY : none">No.<p style="visibility:hidden">No.<p>Go.', "Go."),
        ("<style>.a, span.b {display: none} @media print {.c {display: none}} .d {display: none} .d.on {display: block}"
         '</style><p class="a">No.<p class="c">Go.<span class="b">No.</span><p class="d on">Sit.', "Go.|Sit."),
        ('<p>Go.<sup><a href="#cmnt1" id="cmnt_ref1">[a]</a></sup><img alt="No." src="data:image/png;base64,AA">'
         '<div><p><a href="#cmnt_ref1" id="cmnt1">[a]</a><span>Too early?</span><p>Yes.</div><p>Sit.', "Go.|Sit."),
        ('<p><a href="#h.a">The ice&nbsp; 1</a><p><a href="#h.b">The thaw&nbsp; 2</a>'
         "<h1>The ice</h1>Go.<h1>The thaw</h1>Sit.", "The ice|Go.|The thaw|Sit."),
        ("<p>Go.<p>&lt;!--<p>Sit.<p>--&gt;", "Go.|Sit."),
        ('<?xml version="1.0" encoding="iso-8859-1"?><meta charset="koi8-r"><p>Zoë.', "Zoë."),
        ("<p><font>Go." * 600, "|".join(["Go."] * 600)),
    ],
    ids=range(13),
)  # fmt: skip
def test_html_gives_the_words_as_shown(page, marked, read):
    assert read("a.html", page).sentences == marked.split("|")


def test_html_keeps_headings_and_breaks(read):
    story = read("a.html", "<h2>The<br>thaw</h2>\n<p>Go &amp; see\n<p>Sit.</p><hr>Run.")
    assert story.text == "## The thaw\n\nGo & see\n\nSit.\n\n* * *\n\nRun."
    assert story.chapters == [("The thaw", 0)]
    assert story.scene_starts == [1, 3]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.docx", docx("<w:p>")),
        ("a.docx", odt("<text:p>Go.</text:p>")),
        ("a.docx", docx(paragraph('<w:r><w:fldChar w:fldCharType="begin"/></w:r>', run("Go.")))),
        ("a.odt", odt("<text:p>")),
        ("a.odt", docx("")),
        ("a.odt", odt("<text:p>Go.</text:p>")[:-30]),
    ],
    ids=range(6),
)
def test_a_damaged_document_gets_one_line(name, content, read):
    with pytest.raises(ValueError, match=rf"\A.*{name} is damaged.*\Z"):
        read(name, content)
