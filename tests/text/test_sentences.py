import json
import re
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdvae_stories import split_sentences
from tdvae_stories.text import normalise
from tdvae_stories.text.sentences import as_sentences

CASES = json.loads((Path(__file__).parent / "cases" / "sentences.json").read_text(encoding="utf-8"))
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
        "Он ушёл.|Она осталась.",
        "वह गया।|वह रुकी।",
    ],
)
def test_boundaries(marked):
    assert split_sentences(marked.replace("|", " ")) == marked.split("|")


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
    ],
)
def test_normalises(raw, clean):
    assert normalise(raw) == clean


@pytest.mark.parametrize(
    "text",
    ["It is 3 * 4, f**k it.", "AT&T sold salt&pepper.", "He drew a .45 and ran.", "Use snake_case_names.",
     "The tag <|endoftext|> is text.", "We're #1 at x^2.", "1984. It rained.", "She said 'sit down' twice."],
)  # fmt: skip
def test_leaves_prose_alone(text):
    assert normalise(text) == text


@given(st.lists(st.sampled_from(SENTENCES), max_size=8), st.sampled_from([" ", "  ", "\n", "\r\n", "\n\n", "\u00a0"]))
def test_joined_sentences_come_back(sentences, gap):
    assert split_sentences(gap.join(sentences)) == sentences


@given(st.lists(st.sampled_from(SENTENCES), min_size=1, max_size=6))
def test_tokenised_text_reads_as_its_original(sentences):
    treebank = pytest.importorskip("nltk.tokenize").TreebankWordTokenizer()
    assert split_sentences(" ".join(" ".join(treebank.tokenize(line)) for line in sentences)) == sentences


@given(st.text(st.sampled_from("abIé東1 .,!?\"'`()*_-\n“”’"), max_size=60))
def test_no_letter_is_lost_or_moved(text):
    def letters(text):
        return "".join(filter(str.isalnum, text))

    assert letters("".join(split_sentences(text))) == letters(text)


@given(st.text(max_size=80))
def test_any_text_gives_trimmed_sentences_with_words(text):
    for sentence in split_sentences(text):
        assert sentence == sentence.strip() and not re.search(r"\n|  ", sentence)
        assert any(map(str.isalnum, sentence))
        assert not any(unicodedata.category(character) == "Cs" for character in sentence)


def test_a_list_is_normalised_but_not_split():
    assert as_sentences(["It 's late . Go .", "* * *"]) == ["It's late. Go.", "* * *"]
    with pytest.raises(ValueError, match="sentence 2 is empty"):
        as_sentences(["One.", " "])
