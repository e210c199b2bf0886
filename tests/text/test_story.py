import json
import pickle
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdvae_stories.text import Story, as_story, normalise
from tdvae_stories.text.sentences import story_from

PIECES = [
    case["text"]
    for name in ("sentences.json", "draft_sentences.json")
    for case in json.loads((Path(__file__).parent / "cases" / name).read_text(encoding="utf-8"))
] + [
    "`` I do n't , '' Ada said -LRB- twice -RRB- . <newline> It 's late .",
    "[See the map. It is old.](https://example.org/see) See?",
    "**Cafe\u0301&nbsp;time…now.** _Go_ [Illustration: Go.] on &amp; <em>on</em>.",
    "\x1b[32mGreen\x1b[0m is&#x200B; m\xady colour.",
    "か\u3099めだ。\u1112\u1161\u11ab글이다。",
    "\n## The Thaw ##\n",
    "\n* * *\n",
    "\n\n...\n\n",
]
LONG = "Ines locked the shed and walked back to the house through the snow, " * 2 + "which fell all day."


def slices(story):
    return [story.text[start:end] for start, end in story.spans]


def letters(text):
    return "".join(filter(str.isalnum, text))


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(PIECES) | st.text("abIé東1 .,!?\"'`()*-\n“”’", max_size=20), max_size=6),
    st.sampled_from([" ", "  ", "\n", "\r\n", "\r\n\r\n", "\u00a0"]),
)
def test_spans_are_ordered_and_hold_their_sentences(pieces, gap):
    story = story_from(text := gap.join(pieces))
    edges = [0, *(edge for span in story.spans for edge in span), len(text)]
    assert story.text == text and edges == sorted(edges)
    assert [letters(normalise(piece)) for piece in slices(story)] == list(map(letters, story.sentences))


def test_spans_take_in_their_marks_and_nothing_else():
    pieces = ["*Not again,* I\r\nthought.", "“Why…”", "[Go](http://a.b) **now.**", "`` Go . ''"]
    assert slices(story_from("---\n " + " [Illustration]\t".join(pieces) + "\n")) == pieces


def test_spans_survive_copying():
    story = story_from("One.  Two.")
    assert pickle.loads(pickle.dumps(story)).spans == replace(story, prompt="A").spans == [(0, 4), (6, 10)]
    assert story == Story(["One.", "Two."]) and Story(["One."]).spans == []


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("# The well\nGo. Stay.\n\n* * *\n\nRun.", "#The well|>Go.|Stay.|>Run."),
        ("Go.\n#\nRun.\n\n❦\n\nHide.\n\n...\n\nWait.<hr/>Sit.", "Go.|>Run.|>Hide.|Wait.|>Sit."),
        ("The Well\nCHAPTER IV. The Thaw\nGo.", "#The Well|#CHAPTER IV. The Thaw|>Go."),
        ("Go.\n**Part Twenty-One: A long night**\nRun.", "Go.|#Part Twenty-One: A long night|>Run."),
        ("The Lighthouse\nThe lamp went out.\n\nII\n\nRun.", "#The Lighthouse|>The lamp went out.|#II|>Run."),
        ("The long winter\n===\nGo.<h2 id=a>The thaw</h2>Run.", "#The long winter|>Go.|#The thaw|>Run."),
        (f"The long winter\n{LONG}", f"#The long winter|>{LONG}"),
        ("Go.\nEXT. ST. MARY'S - DAY\nRun.", "Go.|#EXT. ST. MARY'S - DAY|>Run."),
        ("It is told in\nChapter 3\nof the book.", "It is told in Chapter 3 of the book."),
        ("Part one was dull.\n\nChapter 3 was\nTom's.", "Part one was dull.|Chapter 3 was Tom's."),
        ("Captain John Henry\nSmith came by.", "Captain John Henry Smith came by."),
        ("Thaw\n\nGo.\n\nBANG\n\nRun.", "#Thaw|>Go.|BANG|Run."),
        ("Go.\n\nInt. Mill - dawn\n\nRun.", "Go.|#Int. Mill - dawn|>Run."),
        ("Go.\n\nint. barn - night\n\nRun.", "Go.|#int. barn - night|>Run."),
        ("Go.\n\nChapter 2: Who goes there?\n\nRun.", "Go.|#Chapter 2: Who goes there?|>Run."),
        ('Go.\nPart II. "Man overboard!"\nRun.', 'Go.|#Part II. "Man overboard!"|>Run.'),
        ("Chapter 3 - In which we sail.\n\nRun.", "#Chapter 3 - In which we sail.|>Run."),
        ("Part one: Get the money.\n\nPart two: Run. Why wait?", "Part one: Get the money.|Part two: Run.|Why wait?"),
        ("Yours ever,\n\nAda Vane\n\nHe wept.", "Yours ever,|Ada Vane|He wept."),
    ],
)
def test_headings_and_scenes(text, marked):
    story = story_from(text)
    found = list(story.sentences)
    for mark, indices in ((">", story.scene_starts), ("#", story.headings)):
        for index in indices:
            found[index] = mark + found[index]
    assert "|".join(found) == marked


def test_long_lines_are_paragraphs_and_wrapped_lines_are_not():
    assert story_from(f"{LONG} Go.\nRun.\n{LONG}").paragraph_starts == [0, 2, 3]
    assert story_from("Go.\nRun.\n\nHide.").paragraph_starts == [0, 2]


def test_a_list_keeps_its_places():
    story = as_story([" It 's late . Go .", "* * *"])
    assert story.sentences == ["It's late. Go.", "* * *"]
    assert (story.text, story.spans) == (" It 's late . Go . * * *", [(0, 18), (19, 24)])


def test_a_story_gets_spans_if_it_has_none():
    story = as_story(Story(["One.", "Two."], "A prompt.", [0, 1]))
    assert (slices(story), story.prompt, story.paragraph_starts) == (["One.", "Two."], "A prompt.", [0, 1])
    assert as_story(story_from("One.\n\nTwo.")).spans == [(0, 4), (6, 10)]


@pytest.mark.parametrize("text", ["", " * * * ", [], Story([])])
def test_an_empty_text_is_refused(text):
    with pytest.raises(ValueError, match=r"^the text is empty: it holds no sentence$"):
        as_story(text)


def test_half_a_surrogate_pair_is_not_passed_on():
    assert as_story(["Go\ud800.", "Sit."]).text == "Go\ufffd. Sit."
    assert as_story("Go\ud800. Sit.").text == "Go\ufffd. Sit."
    with pytest.raises(ValueError, match="sentence 2 "):
        as_story(Story(["Go.", "\ud800"]))
