import json

import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

from tdvae_stories.evaluation.flashback.events import run_events
from tdvae_stories.flashback import extract_events
from tdvae_stories.storylines.temporal import events
from tdvae_stories.storylines.temporal.tense_pairs import may_hold_flashback, tense_pairs
from tdvae_stories.text import Story
from tdvae_stories.text import parser as pipelines


@pytest.mark.parametrize(
    ("sentence", "event"),
    [
        ("Mia opened the shop.", "opened ; Mia ; the shop"),
        ("She had lost the key.", "lost ; She ; the key"),
        ("A friend brought a spare.", "brought ; A friend ; a spare"),
        ("On Monday, Tom slept.", "slept ; Tom ; "),
        ("The cake was eaten by the dog.", "eaten ; The cake ; by the dog"),
        ("He was tired.", "was ; He ; tired"),
        ("She bought a red car that her brother had always wanted.", "bought ; She ; a red car"),
        ("What a day!", "day ;  ; "),
    ],
)
def test_a_sentences_event(sentence, event, parser):
    assert list(map(str, extract_events(sentence))) == [event]


@settings(max_examples=25)
@given(
    sentences=st.lists(
        st.text(min_size=1).filter(lambda text: text.strip() and text.isprintable()), min_size=1, max_size=3
    )
)
def test_every_sentence_gets_one_event_whose_trigger_is_where_it_says(sentences, parser):
    found = extract_events(sentences)
    for sentence, event in zip(events.as_sentences(sentences), found, strict=True):
        assert event.trigger and sentence[event.start :].startswith(event.trigger)


def test_a_missing_pipeline_says_how_to_get_it(monkeypatch):
    def missing(*_, **__):
        raise OSError("[E050]")

    monkeypatch.setattr(spacy, "load", missing)
    with pytest.raises(OSError, match="python -m spacy download en_core_web_sm"):
        pipelines._pipeline.__wrapped__()


def test_the_past_perfect_is_told_from_other_hads(parser):
    sentences = ["She had lost it.", "He hadn't eaten yet.", "She had a key.", "He had to leave.", "She lost it."]
    assert [events.has_past_perfect(doc) for doc in events.parse(sentences)] == [True, True, False, False, False]


def test_the_tense_rule(parser):
    flashback = Story(["Mia opened the shop.", "She had lost the key."], prompt="A")  # in the training split
    held_out = Story(flashback.sentences, prompt="B")
    others = [Story(["Mia had opened the shop.", "She had lost the key."]), Story(["Mia left.", "She had two keys."])]
    assert [(pair.sentences, pair.labels) for pair in tense_pairs([flashback, held_out, *others])] == [
        (flashback.sentences, ["after"])
    ]
    assert [may_hold_flashback(story) for story in (flashback, *others)] == [True, False, False]


def test_the_benchmark_counts_triggers_and_argument_heads(parser, tmp_path):
    def record(trigger, *heads):
        frame = {"trigger": trigger, "upos": "VERB", "is_root": True}
        frame["args"] = [{"role": f"ARG{number}", "head": head} for number, head in enumerate(heads)]
        return {"text": "Mia opened the shop.", "tokens": ["Mia", "opened", "the", "shop", "."], "frames": [frame]}

    (tmp_path / "gold.jsonl").write_text("\n".join(map(json.dumps, [record(1, 0, 3), record(1, 0), record(3, 0)])))
    expected = {"Sentences": 3, "Trigger accuracy": 200 / 3, "Argument precision": 50, "Argument recall": 75}
    assert run_events(tmp_path / "gold.jsonl")["Dependency parse"] == pytest.approx(expected)
