"""What users stored with the second release opens whole, and their programs run."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
import tiny
import upgrades

from tdvae_stories import StoryModel
from tdvae_stories.flashback import Event, FlashbackModel, TemporalLabeller
from tdvae_stories.training.corpus import Corpus, prepare_stories

HERE = Path(__file__).parent
STORY = tiny.sentences(0, 12)
EXPECTED = json.loads((HERE / "v2" / "expected.json").read_text())


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    shutil.copytree(HERE / "v1", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("run", "journal"))
    shutil.copytree(HERE / "v2", tmp_path, dirs_exist_ok=True)
    shutil.copytree(HERE.parents[1] / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)


def assert_answers(model, name, tolerance=1e-3):
    report = model.score(STORY)
    answers = {
        "misfit": report.misfit,
        "coherence": report.coherence,
        "planner's misfit": model.score(STORY, critic=False).misfit,
        "rank": model.rank(STORY[:4], STORY[3:8], preset="planner"),
        "rank in a gap": model.rank(STORY[:4], STORY[3:8], after=STORY[8:], preset="planner"),
        "plan": model.plan(STORY, 7)[-1].tolist(),
        "vector": model.encode(STORY)[2].tolist(),
    }
    for question, answer in answers.items():
        assert answer == pytest.approx(EXPECTED[name][question], abs=tolerance), question


@pytest.mark.parametrize("name", ["hinted", "other-source", "criticised"])
def test_a_model_keeps_its_scores_through_another_save(name):
    StoryModel.from_pretrained(name).save_pretrained("again")
    for model in map(StoryModel.from_pretrained, (name, "again")):
        assert_answers(model, name)


def test_a_critic_gives_the_same_report_of_a_draft_that_is_longer_than_its_window(cli):
    stored = json.loads(Path("report.json").read_text())
    report = json.loads(cli("score", "draft.md", "--model", "criticised", "--threshold", "0.02", "--json"))
    for name, value in stored.items():
        if name != "findings":
            assert report[name] == (pytest.approx(value, abs=1e-3) if name in ("misfit", "coherence") else value)
    found = {finding["index"]: finding for finding in report["findings"]}
    assert len(stored["findings"]) > 3
    for finding in stored["findings"]:
        expected = finding | {"probability": pytest.approx(finding["probability"], abs=1e-4)}
        assert {name: found[finding["index"]][name] for name in finding} == expected


def test_a_critics_checkpoint_exports_to_the_same_model(cli):
    cli("export", "critic-run/last.ckpt", "exported")
    assert_answers(StoryModel.from_pretrained("exported"), "critic-run")


def test_a_run_resumes_from_mid_epoch_to_the_same_model(cli):
    cli("train", "stories.jsonl", "-o", "run", "--resume")
    assert_answers(StoryModel.from_pretrained("run/model"), "run", 5e-3)


def test_a_prepared_corpus_opens_and_is_what_its_stories_give_today():
    today = prepare_stories(Path("stories.jsonl"), tiny.config(Path("gpt2"), "data.cache_dir=prepared").data)
    for corpus in map(Corpus, (HERE / "v2" / "prepared" / "stories-v2-6701d50b0c6b48f5.arrow", today)):
        for split, blocks in EXPECTED["prepared"].items():
            assert [asdict(corpus[row])["sentences"] for row in corpus.rows(split).tolist()] == blocks


def test_the_flashback_model_and_its_resumed_run_write_the_same_story(cli):
    cli("train-flashback", "storylines.jsonl", "-o", "flashback-run", "--resume")
    stored, resumed = map(FlashbackModel.from_pretrained, (Path("flashback"), Path("flashback-run/model")))
    assert stored.generate("Ada found a key.", "after,before", full_stop_penalty=0).sentences == EXPECTED["flashback"]
    for name, weight in stored.stored_weights().items():
        assert resumed.stored_weights()[name].allclose(weight, atol=1e-3), name


def test_the_labeller():
    found = TemporalLabeller.from_pretrained(Path("labeller")).storyline(
        EXPECTED["labeller"]["sentences"], extractor=lambda lines: [Event(line.split()[-3], "", "") for line in lines]
    )
    assert found.order == EXPECTED["labeller"]["order"] and len(set(found.order)) > 1


@pytest.mark.filterwarnings("ignore")
def test_a_program_written_against_its_docs(parser):
    upgrades.run_upgraded(HERE / "program_v2.py")
