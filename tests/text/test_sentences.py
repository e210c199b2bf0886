import json
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdvae_stories import split_sentences
from tdvae_stories.text import normalise
from tdvae_stories.text.sentences import as_sentences

CASES = [
    case
    for name in ("sentences.json", "draft_sentences.json")
    for case in json.loads((Path(__file__).parent / "cases" / name).read_text(encoding="utf-8"))
]
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)
SENTENCES = [
    "Ada didn't know.",
    '"Who\'s there?" she asked.',
    '"Stop!" Ben shouted.',
    '"It can\'t be."',
    "Dr. Osei paid $3.50 (again).",
    "The dogs' bowls were empty!",
    "Why would Zoë go?",
    "We're 50% sure; they aren't.",
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_known_cases(case):
    assert split_sentences(case["text"]) == case["sentences"]


@pytest.mark.parametrize(
    "marked",
    [
        '"Why?" I asked.|He shrugged.',
        '"Run!" Mr. Vale shouted.|We ran.',
        '"Run!"|Tom ran.',
        '"Run!"|She said nothing.',
        "'Is it far?' asked the cat.|'No.'|'Good.'",
        '"But I--"|"No."',
        "She left at 5 p.m.|He stayed.",
        "At 5 p.m. on Monday the U.S. Army came.",
        "So did I.|Tom stayed.",
        "We need plan B.|It is simple.",
        "Sgt. Hale lives at No. 5 on St. Mary's road.",
        "mr. vale came.|he sat.",
        "I... I don't know.",
        "He waited...|Nothing came.",
        "Oh! what a name.",
        "It cost 3.5 million.|Prices rose in 1999.|20 people left.",
        "It was a 3D.|Nobody cared.",
        "He pulled — snap! — Tom fell.|We ran.",
        "It was—who knows?—Tuesday.",
        "— Who is it? — asked Ann.",
        "— Go home!|— Why?",
        "He lied (Mr. Pell did) and—Dr. Osei knew.",
        "It weighs 3 lbs. or so, approx. twice the limit.|Lift it.",
        "See vol. 2 and fig. 4 first.",
        "We bought rope, nails, etc.|Tom paid.",
        "Thanks, hon.|Tom will pay.",
        "Insp. Grey met the Rt. Hon. Ada Vane.",
        "I left.|she stayed.",
        'It burned.[12][13]|"So?"[a]|It fell.²|We wept.',
        "Er ging.|»Bleib!«|Greta rief.",
        "« Il pleut. »|Elle sort.",
        "Он ушёл.|Она осталась.",
        "वह गया।|वह रुकी।",
    ],
)
def test_boundaries(marked):
    assert split_sentences(marked.replace("|", " ")) == marked.split("|")


@pytest.mark.parametrize(
    "marked",
    [
        "It was shut!—|Nobody came.",
        'It was shut.--|"Who cares?"',
        '"It is late."|He left.',
        '"It is late."|"Go home."',
        "'It's late,' he said.|'Go home.'",
        '"Who?"Tom asked.',
        "She won't kiss you.'S a shame.",
    ],
)
def test_boundaries_with_no_space(marked):
    assert split_sentences(marked.replace("|", "")) == marked.split("|")


def test_the_splitter_loads_no_heavy_library():
    code = "import sys, tdvae_stories; tdvae_stories.split_sentences('Dr. A. Go.'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"spacy", "torch", "numpy", "pyarrow", "lxml", "pyromark", "striprtf"} & set(loaded)


def test_scripts_without_spaces():
    assert split_sentences("雨が降った。「行こう！」彼は走った。") == ["雨が降った。", "「行こう！」", "彼は走った。"]


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("“ Deal ? ” he said .", '"Deal?" he said.'),
        ("'' Go , '' he said . `` Now . ''", '"Go," he said. "Now."'),
        ("` But we must , ' said the Cat -LRB- twice -RRB- .", "'But we must,' said the Cat (twice)."),
        ("I 'm gon na pay $ 5 , O ’ Brien .", "I'm gonna pay $5, O'Brien."),
        ("# Title\nSee [the map](https://example.org/a_b) and _go_.", "Title\n\nSee the map and go."),
        ("> ~~Not~~ ^(really) \\*sure\\* &amp;amp; done&nbsp;now", "Not really sure & done now"),
        ("One.<br>Two…three", "One.\n\nTwo... three"),
        ("\x1b[32mGreen\x1b[0m", "Green"),
        ("Cafe\u0301\u200b time", "Café time"),
        ("„Es taut.“ Greta ging.", '"Es taut." Greta ging.'),
        ('<div class=a><span style="b: c">It</span> is <A HREF="x">so</A>.</div>', "It is so."),
        ("---\n\nAnn: Hello.\n\n---\nGo.", "Ann: Hello.\n\nGo."),
        ("Go.\n\n[Illustration: A well,\nat night.]\n\nStay.", "Go.\n\nStay."),
        ("*Oh, sh\\*\\*!* and **so it** is ***so***.", "Oh, sh**! and so it is so."),
        ('See [one](notes.md), [two](#b) and [three](a/b "A title").', "See one, two and three."),
        ("‘‘I don’’t,’’ he said.", '"I don\'t," he said.'),
        ("#The Well\nGo.", "The Well\n\nGo."),
    ],
)
def test_normalises(raw, clean):
    assert normalise(raw) == clean


@pytest.mark.parametrize(
    "text",
    ["It is 3 * 4, f**k it.", "AT&T sold salt&pepper.", "He drew a .45 and ran.", "Use snake_case_names.",
     "The tag <|endoftext|> is text.", "We're #1 at x^2.", "1984. It rained.", "She said 'sit down' twice.",
     "What bull****, s**!", "What the **** is it?", "#YOLO", "#Blessed was the tag.", "He read [it](twice).",
     "<a voice in the dark> spoke.", "I am 100%% sure, not 50%% sure."],
)  # fmt: skip
def test_leaves_prose_alone(text):
    assert normalise(text) == text


@seeded
@given(st.lists(st.sampled_from(SENTENCES), max_size=8), st.sampled_from([" ", "  ", "\n", "\r\n", "\n\n", "\u00a0"]))
def test_joined_sentences_come_back(sentences, gap):
    assert split_sentences(gap.join(sentences)) == sentences


@seeded
@given(st.lists(st.sampled_from(SENTENCES), min_size=1, max_size=6))
def test_tokenised_text_reads_as_its_original(sentences):
    treebank = pytest.importorskip("nltk.tokenize").TreebankWordTokenizer()
    assert split_sentences(" ".join(" ".join(treebank.tokenize(line)) for line in sentences)) == sentences


@seeded
@given(st.text(st.sampled_from("abIé東1 .,!?\"'`()*_-\n“”’"), max_size=60))
def test_no_letter_is_lost_or_moved(text):
    def letters(text):
        return "".join(filter(str.isalnum, text))

    assert letters("".join(split_sentences(text))) == letters(text)


@seeded
@given(st.text(max_size=80))
def test_any_text_gives_trimmed_sentences_with_words(text):
    for sentence in split_sentences(text):
        assert sentence == sentence.strip() and not re.search(r"\n|  ", sentence)
        assert any(map(str.isalnum, sentence))
        assert not any(unicodedata.category(character) == "Cs" for character in sentence)


@seeded
@given(st.lists(st.sampled_from([case["text"] for case in CASES]), max_size=4))
def test_normalising_twice_changes_nothing(texts):
    text = "\n\n".join(texts)
    assert normalise(normalise(text)) == normalise(text)
    assert [normalise(sentence) for sentence in split_sentences(text)] == split_sentences(text)


def test_a_list_is_normalised_but_not_split():
    assert as_sentences(["It 's late . Go .", "* * *"]) == ["It's late. Go.", "* * *"]
    with pytest.raises(ValueError, match="sentence 2 is empty"):
        as_sentences(["One.", " "])


@pytest.mark.parametrize("sentence", ["\ud800", "\u200b", " \x00\udfff "])
def test_a_sentence_with_nothing_to_see_is_empty(sentence):
    with pytest.raises(ValueError, match="sentence 2 is empty"):
        as_sentences(["One.", sentence])


def test_half_a_surrogate_pair_never_reaches_a_sentence():
    assert as_sentences(["Go\ud800.", "* *\ud800 *"]) == ["Go.", "* * *"]
