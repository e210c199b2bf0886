import gzip
import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tdvae_stories import read_stories
from tdvae_stories.text import Story
from tdvae_stories.text.formats.files import TextFile
from tdvae_stories.text.formats.pairs import Pair, read_pairs
from tdvae_stories.text.formats.readers import numbered_stories
from tdvae_stories.text.splits import HeldOut, split_of

CASES = [
    case
    for name in ("corpus_text.json", "draft_files.json")
    for case in json.loads((Path(__file__).parent / "cases" / name).read_text(encoding="utf-8"))
]
STORY = ["Zoë woke.", "It rained, hard."]
CLOZE = "InputStoryid,InputSentence1,RandomFifthSentenceQuiz1,RandomFifthSentenceQuiz2,AnswerRightEnding\n"


@pytest.fixture
def write(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        data = content.encode(encoding)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(data) if name.lower().endswith(".gz") else data)
        return path

    return write


@pytest.fixture
def real_data():
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real corpora are not beside this checkout")
    return folder


def read(path, **options):
    return [story.sentences for story in read_stories(path, **options)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_known_cases(case, write):
    path = write(case["file"], case.get("content", ""))
    if "parquet_rows" in case:
        pq.write_table(pa.Table.from_pylist(case["parquet_rows"]), path)
    assert read(path) == case["stories"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("packing", ["", ".GZ"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'storyid,sentence1,sentence2\n1,Zoë woke.,"It rained, hard."\n'),
        ("a.CSV", "Story;;\r\n\r\nSentence 2 ; Sentence 1;\r\n;;\r\nIt rained, hard.;Zoë woke.;\r\n"),
        ("a.txt", '"sentence1"\t"sentence2"\nZoë woke.\tIt rained, hard.\n'),
        ("a.csv", 'Text\n"Zoë woke.\nIt rained, hard."'),
        ("a.csv", CLOZE + '1,Zoë woke.,No.,"It rained, hard.",2'),
        ("a.jsonl", '\n{"Text": "Zoë woke. It rained, hard."}\n\n{"text": null}\n'),
        ("a.data", '{"sentences": ["Zoë woke.", "It rained , hard ."]}'),
        ("a.txt", "620\t/m/0h\tTitle\tAuthor\t1945\t{}\t Zoë woke. It rained, hard.\n"),
        ("a.txt", "620\t{{Plot|date=1}} Zoë woke. It rained, hard.\n"),
        ("a.txt", "_BOOK_TITLE_ : a.txt.out\nZoë woke .\nIt rained , hard .\n"),
        ("a.json", '{"stories": [{"Story": "Zoë woke. It rained, hard."}], "tags": ["wet"]}'),
        ("a.json", '[["Zoë woke.", "It rained, hard."]]'),
        ("a.json", '{"text": "Zoë woke. It rained, hard."}\n{"text": ""}\n'),
        ("a.txt", '[\n {\n  "text": "Zoë woke. It rained, hard."\n }\n]'),
        ("a.txt", "<|endoftext|>\r\n<|startoftext|>Zoë woke. It rained, hard.<|endoftext|>\r\n\r\n"),
        ("a.txt", "<!doctype html><title>A</title><nav>Home</nav><p>Zo&euml;\n\nwo<b>ke</b>.<script>a < b</script>"
                  "<p>It <del>snowed</del><span class=pagenum>[3]</span> rained,<br>hard.<!-- B -->"),
        ("a.doc", r"{\rtf1\ansi Zo\'eb {\deleted slept}woke.\par It "
                  r'{\field{\*\fldinst{HYPERLINK "http://a.b"}}{\fldrslt{\ul rained}}}, hard.}'),
        ("a.txt", "A.\r\n***START OF THIS PROJECT GUTENBERG EBOOK A LONG\r\nTITLE***\r\n\r\n"
                  "E-text prepared by Al\r\nand Bo\r\n\r\n[Transcriber's Note: A.]\r\n\r\nZoë woke. It rained, hard."
                  "\r\n\r\nEnd of Project Gutenberg's A\r\n\r\n*** END OF THIS PROJECT GUTENBERG EBOOK\r\nLicence."),
        ("a.md", "---\ntitle: Rain\n---\n**Zoë** woke.\n\n    It rained,\nhard."),
        ("a.txt", "Licence.\n*** START OF THE PROJECT GUTENBERG EBOOK ***\nZoë woke. It rained, hard.\n"
                  "*** END OF THE PROJECT GUTENBERG EBOOK ***\nLicence."),
    ],
)  # fmt: skip
def test_one_story_in_many_forms(name, content, packing, encoding, write):
    assert read(write(name + packing, content, encoding)) == [STORY]


def test_prompts_stay_with_their_stories(write):
    write("valid.wp_source.gz", "[ WP ] It 's night .\nSkipped .\n[ EU ] Day .\n")
    stories = read_stories(write("valid.wp_target", "One .\n\nTwo .\n\n"))
    assert list(stories) == [Story(["One."], "It's night."), Story(["Two."], "Day.")]


def test_prompts_that_do_not_line_up_are_refused(write):
    write("valid.wp_source", "Night .\n")
    with pytest.raises(ValueError, match=r"line 2.*differ in number"):
        read(write("valid.wp_target", "One .\nTwo .\n"))


def test_childrens_books_rejoin_speech_tags(write):
    path = write("books", "_BOOK_TITLE_ : a\n` Here again ! '\nsaid the Mouse .\n_BOOK_TITLE_ : b\nThe end .\n")
    assert read(path) == [["'Here again!' said the Mouse."], ["The end."]]


def test_a_folder_is_read_in_order_without_hidden_or_foreign_files(write, tmp_path):
    for name in ("b.md", "a.txt", "more/c.txt.gz", ".git/d.txt", "cover.png"):
        write(name, f"File {Path(name).name[0].upper()} it is.")
    assert read(tmp_path) == [["File A it is."], ["File B it is."], ["File C it is."]]


def test_format_overrides_the_name(write):
    assert read(write("a.csv", "Zoë woke. It rained, hard."), format="text") == [STORY]


def test_reading_is_lazy(write):
    assert next(read_stories(write("a.jsonl", '{"text": "Fine."}\nbroken'))).sentences == ["Fine."]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_need_the_option(encoding, write):
    path = write("a.txt", " ".join(STORY), encoding)
    with pytest.raises(ValueError, match="`encoding` option"):
        read(path)
    assert read(path, encoding=encoding) == [STORY]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", '{"text": "A."}\n{"text": ', "line 2: expected one JSON object"),
        ("a.json", '[\n{"text": "A."},]', "line 2: this is not valid JSON"),
        ("a.json", '[{"text": "A."}, {"body": "B."}]', "item 2: .*found body"),
        pytest.param("a.json", "[" * 10**5, "nested too deeply", id="deep"),
        ("a.jsonl", '{"text": "A."}\n["B."]', "line 2: .*found a list"),
        ("a.parquet", "PAR1 and no more", "damaged, or is not a Parquet"),
        ("a.docx", "Plain words.", "damaged, or is not a Word"),
        ("a.rtf", r"{\rtf1\ansi \'81 a}", "damaged RTF"),
        ("a.PDF", "A.", "a PDF; save it as .docx"),
        ("a.txt", "%PDF-1.7", "a PDF"),
        ("a.epub", "PK\3\4", "an EPUB book; save"),
        ("a.doc", "A.", r"old Word document \(.doc\); save"),
        ("a.odt", "PK\3\4", "OpenDocument"),
        ("a.xlsx", "PK\3\4", "Excel workbook; save it as CSV"),
        ("a", "PK\3\4", "an archive; unpack"),
        ("a.txt", "A.\nB\0.", "line 2: found a NUL"),
        ("a.jsonl", '{"body": "A."}', "found body"),
        ("a.jsonl", '{"text": 3}', "string or a list"),
        ("a.csv", "id,title\n1,A", "no header"),
        ("a.csv", "sentence1,sentence2\nIt rained, hard.,She ran.", "line 2: found 3 cells"),
        ("a.csv", 'sentence1,sentence2\nA.,"Run, she said.\nC.,D.\n', "quote"),
        ("a.csv", "sentence1,Sentence1\nA.,B.", "appears twice"),
        ("a.csv", CLOZE + "1,A.,B.,C.,3", "1 or 2"),
        ("plot_summaries.txt", "11\tA.\nB.", "line 2: expected 2 tab-separated"),
    ],
)
def test_bad_files_name_the_cause(name, content, cause, write):
    with pytest.raises(ValueError, match=cause):
        read(write(name, content))


def test_bad_paths_fail_at_the_call(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        read_stories(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="no story files"):
        read_stories(tmp_path)
    with pytest.raises(ValueError, match="unknown format"):
        read_stories(tmp_path, format="pdf")


def test_a_cut_gzip_file_is_refused(write):
    path = write("a.txt.gz", "Zoë woke. " * 50)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ValueError, match="gzip"):
        read(path)


def test_a_token_in_a_sentence_separates_nothing(write):
    path = write("a.txt", "The tag <EOS> is text.<EOS>Go.\n</s>\nStay.")
    assert read(path) == [["The tag <EOS> is text."], ["Go."], ["Stay."]]


@pytest.mark.parametrize(
    ("name", "content", "numbers"),
    [
        ("a.jsonl", '{"text": "A."}\n\n{"text": ""}\n{"text": "B."}\n', [1, 3, 4]),
        ("a.json", '["A.", null, "B."]', [1, 2, 3]),
        ("a.wp_target", "A.\n\nB.\n", [1, 2, 3]),
        ("a.csv", "id,story\n1,A.\n2,\n,\n3,B.\n", [2, 3, 5]),
        ("a.csv", 'text\nA.\n""\nB.\n\n', [2, 3, 4]),
        ("a.txt", "A.\n<EOS>\n\n<EOS>\nB.\n<EOS>\n", [1, 3, 5]),
        ("a.txt", "_BOOK_TITLE_ a\nA.\n_BOOK_TITLE_ b\n_BOOK_TITLE_ c\nB.\n", [1, 3, 4]),
    ],
)
def test_empty_stories_can_keep_their_places(name, content, numbers, write):
    found = [(number, story.sentences) for number, story in numbered_stories(write(name, content))]
    assert found == list(zip(numbers, [["A."], [], ["B."]], strict=True))


def test_parquet_columns(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"Prompt": ["Rain."], "sentence2": [STORY[1]], "sentence1": [STORY[0]], "n": [1]}), path)
    assert list(read_stories(path)) == [Story(STORY, "Rain.")]
    pq.write_table(pa.table({"prompt": ["A."], "body": ["B."]}), path)
    with pytest.raises(ValueError, match=r"a\.parquet .*found prompt, body"):
        read(path)


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}])
@pytest.mark.parametrize("story", [" ".join(STORY), STORY])
def test_parquet_however_it_stores_strings(story, options, tmp_path):
    pq.write_table(pa.table({"story": [story, None] * 50}), tmp_path / "a.parquet", row_group_size=30, **options)
    assert read(tmp_path / "a.parquet") == [STORY] * 50


def test_pairs(write):
    lines = [
        {"sentence1": "A dog ran .", "sentence2": "It moved.", "gold_label": label} for label in ("Entailment", "-")
    ]
    nli = write("a.jsonl", "\n".join(map(json.dumps, lines)))
    assert list(read_pairs(TextFile(nli))) == [Pair("A dog ran.", "It moved.", "entailment")]
    header = "event,oEffect,oReact,oWant,xAttr,xEffect,xIntent,xNeed,xReact,xWant,split\n"
    atomic = write("a.csv", header + 'X sings,"[""none""]",[],[],"[""loud"", ""glad""]",[],[],[],[],[],trn')
    assert list(read_pairs(TextFile(atomic))) == [Pair("X sings", "loud", "xattr"), Pair("X sings", "glad", "xattr")]


def test_splits_are_seeded_and_go_by_prompt():
    stories = [Story([f"Story {index}."]) for index in range(3000)]
    splits = [split_of(story, 0) for story in stories]
    assert [splits.count(name) / 3000 for name in ("train", "validation", "test")] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.02
    )
    assert splits != [split_of(story, 1) for story in stories]
    prompts = ["It's night.", "its night"] * 50
    assert (
        len({split_of(Story(story.sentences, prompt), 0) for story, prompt in zip(stories, prompts, strict=False)}) == 1
    )


def test_held_out_stories_are_known_by_prompt_or_text():
    long = [
        f"Sentence {index} runs on for long enough that nobody would write it twice by chance." for index in range(3)
    ]
    held_out = HeldOut([Story([*long, "Yes.", "No."], "It's night."), Story(["Alone."])])
    assert Story(["Other."], "its night") in held_out
    assert Story(long[:2]) in held_out
    assert Story([long[0], "Yes.", "No."]) not in held_out


@pytest.mark.parametrize(
    ("name", "stories"),
    [("book_chapter.txt.utf8", 1), ("booksummaries.txt", 20), ("cbt_valid.txt", 1), ("cloze_without_answers.csv", 50),
     ("plot_summaries.txt", 21), ("rocstories_with_bom.csv", 29), ("train.wp_target", 26)],
)  # fmt: skip
def test_publishers_samples(name, stories, real_data):
    found = read(real_data / "formats" / name)
    assert len(found) == stories
    assert not re.search(r"<newline>|-LRB-|``|/m/|_BOOK| n't| ,|\t", " ".join(map(" ".join, found)))
