"""Planting faults, and learning to find them. The stories are model-written, or made up by rule."""

import json
import math
import random

import numpy as np
import pytest
import tiny
from scipy import stats

from tdvae_stories import StoryModel
from tdvae_stories.models.critic.head import KINDS
from tdvae_stories.training.calibration import fit_calibration
from tdvae_stories.training.critic import examples, grammar
from tdvae_stories.training.critic.faults import Planter, retold

pytestmark = pytest.mark.usefixtures("parser")
STORY = [
    "Nora lived beside the old harbour.",
    "Every morning she carried bread to her brother.",
    "The boats were always late.",
    '"I am hungry," Tom said.',
    "Nora gave him the warm loaf.",
    "He thanked her and walked to his boat.",
    "She didn't wait for the tide.",
    "Tom waved from the deck.",
    "Then Nora went home.",
]
OTHER = ["Peter opened the garage door.", "Peter could not find the car keys.", "The engine made a strange noise."]


@pytest.mark.parametrize(
    ("past", "present"),
    [
        ("She walked home and opened the door.", "She walks home and opens the door."),
        ("They were tired, but I was not.", "They are tired, but I am not."),
        ("He had seen the men who worked here.", "He has seen the men who work here."),
        ('"I saw it," he said.', '"I saw it," he says.'),
        ("Ann couldn't swim, so she didn't try.", "Ann can't swim, so she doesn't try."),
    ],
)
def test_a_change_of_tense_is_grammatical_and_leaves_speech_alone(past, present):
    for given, tense, expected in ((past, "present", present), (present, "past", past)):
        (sentence,) = grammar.parse_story([given])
        assert sentence.changed(grammar.in_tense(sentence, tense)) == expected


@pytest.mark.parametrize(
    ("given", "persons", "expected"),
    [
        ("She gave her dog a bone, and it licked her.", {"she": "he"}, "He gave his dog a bone, and it licked him."),
        ("Now I am alone, and I hate my job.", {"I": "she"}, "Now she is alone, and she hates her job."),
        ("He hurts himself when he falls.", {"he": "I"}, "I hurt myself when I fall."),
    ],
)
def test_a_change_of_person_is_grammatical(given, persons, expected):
    (sentence,) = grammar.parse_story([given])
    assert sentence.changed(grammar.in_person(sentence.narration, persons)) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_is_labelled_and_all_else_is_as_it_was(kind):
    story, planted = grammar.parse_story(STORY), 0
    for seed in range(15):
        planter = Planter(story, [grammar.parse_story(OTHER)], random.Random(seed), lambda *_: "It was cheese.")
        lines = planter.plant([kind])
        faults, clean = [line for line in lines if line.kind], [line.text for line in lines if not line.kind]
        assert clean == [sentence for sentence in STORY if sentence in clean] and len(clean) + len(faults) >= len(STORY)
        assert {line.kind for line in faults} <= {kind} and ([line.text for line in lines] != STORY) == bool(faults)
        planted += bool(faults)
    assert planted > 10


def test_a_story_is_retold_whole():
    versions = {tuple(retold(grammar.parse_story(STORY), random.Random(seed))) for seed in range(9)}
    (present,) = versions - {tuple(STORY)}
    assert (present[0], present[-1]) == ("Nora lives beside the old harbour.", "Then Nora goes home.")


def test_calibration_finds_the_closed_form_for_two_gaussians():
    clean = stats.norm.ppf(np.linspace(0, 1, 5001)[1:-1])
    fitted = fit_calibration(clean, clean + 2)
    assert (fitted.slope, fitted.intercept) == pytest.approx((2, -2 + math.log(1 / 19)), abs=0.03)
    assert np.mean(1 / (1 + np.exp(-fitted.slope * clean - fitted.intercept)) > fitted.threshold) == pytest.approx(
        1 / 150, abs=0.0005
    )


def test_one_command_trains_a_critic_that_finds_faults_and_the_benchmarks_run(cli, build, tmp_path, monkeypatch):
    # The made-up stories all have one plot, so most kinds of fault would leave them as they were.
    monkeypatch.setattr(examples, "_SHARES", {"tense": 8, "repeat": 2, "incoherent": 1})
    before = build()
    before.save_pretrained(tmp_path / "planner")
    corpus = tiny.write_corpus(tmp_path / "stories.jsonl", 200, (7, 7))
    settings = [f"data.cache_dir={tmp_path}/cache", "data.forgers=[]", "data.story_batch=1", "data.block_sentences=56"]
    settings += ["critic.width=32", "critic.state_width=8", "training.learning_rate=0.01", "trainer.max_epochs=4"]
    cli("train-critic", corpus, "--model", "planner", "-o", "run", *settings, "trainer.accelerator=cpu")
    model, story = StoryModel.from_pretrained("run/model"), tiny.sentences(999)
    assert model.score(story, critic=False) == before.score(story) and model.critic.calibration.threshold != 0.5

    story[6] = story[6].replace("was", "is")
    finding = model.score(story).findings[0]
    assert (finding.index, finding.kind) == (6, "tense") and '"is"' in finding.reason

    options = ("--model", "run/model", "--json")
    held_out = ("--split", "test", "--shortest", 7, "--kinds", "tense")
    rows = json.loads(cli("benchmark", "findings", corpus, *held_out, *options))["means"]
    critic, control = rows["Critic, trained on such faults"], rows["Control: random"]
    assert critic["found/tense"]["mean"] > 0.7 > 0.2 > control["found/tense"]["mean"]

    rated = [{"sentences": tiny.sentences(seed), "rating": 5, "flagged": [0] * 7} for seed in range(12)]
    for record in rated[::2]:
        record["sentences"][1], record["flagged"][1], record["rating"] = (
            record["sentences"][1].replace("was", "is"),
            1,
            2,
        )
    (tmp_path / "rated.jsonl").write_text("\n".join(map(json.dumps, rated)))
    cli("calibrate", "run/model", corpus, "--ratings", "rated.jsonl", "-o", "run/model")
    rows = json.loads(cli("benchmark", "ratings", "rated.jsonl", *options))["means"]
    assert rows["Critic, trained on such faults"]["Spearman/rated"]["mean"] > 0.7
    assert (
        rows["Critic, trained on such faults"]["flags/rated"]["mean"] > 0.9
        and rows["Control: position"]["flags/rated"]["mean"] == 0
    )
    assert len(StoryModel.from_pretrained("run/model").config.scoring.percentiles) == 8


def test_calibrating_flags_one_in_150_sentences_of_the_edited_prose(cli, build, tmp_path):
    build("critic.enabled=true").save_pretrained(tmp_path / "model")
    corpus = tiny.write_corpus(tmp_path / "stories.jsonl", 40, (7, 7))
    book = [sentence for seed in range(1000, 1200) for sentence in tiny.sentences(seed)][:900]
    (tmp_path / "book.jsonl").write_text(json.dumps({"sentences": book}))
    cli("calibrate", "model", corpus, "--split", "train", "--threshold-on", "book.jsonl", "-o", "quiet")
    quiet = StoryModel.from_pretrained("quiet")
    quiet.config.scoring.exact_checks = False  # the made-up stories repeat one another
    assert len(book) == 900 and len(quiet.score(book).findings) == 6
