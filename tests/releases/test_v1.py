"""What users stored with the first release opens whole, and their programs run."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
import upgrades

from tdvae_stories import StoryDataModule, StoryModel, StoryModule, load_config, read_stories
from tdvae_stories.evaluation import run_coherence
from tdvae_stories.flashback import Event, FlashbackModel, TemporalLabeller
from tdvae_stories.storage import model_folder
from tdvae_stories.storylines.storyline_file import read_storylines
from tdvae_stories.study import analyse, read_answers

HERE, STORY = Path(__file__).parent, tiny.sentences(0, 12)
EXPECTED = json.loads((HERE / "v1" / "expected.json").read_text())


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    shutil.copytree(HERE / "v1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def assert_answers(model, name, tolerance=1e-3):
    report = model.score(STORY)
    answers = {
        "misfit": report.misfit,
        "coherence": report.coherence,
        "rank": model.rank(STORY[:4], STORY[3:8], preset="planner"),
    }
    for question, answer in (answers | {"plan": model.plan(STORY, 7)[-1].tolist()}).items():
        assert answer == pytest.approx(EXPECTED[name][question], abs=tolerance), question


@pytest.mark.parametrize("name", ["frozen", "lora", "full", "half"])
def test_a_model_keeps_its_scores_and_its_writing_through_another_save(name):
    StoryModel.from_pretrained(name).save_pretrained("again")
    for model in map(StoryModel.from_pretrained, (name, "again")):
        assert_answers(model, name)
        written = model.generate(STORY, 3, 1, 1, preset="paper", mode="both" if model.memory else "rerank", top_p=1e-6)
        assert written.sentences == EXPECTED[name]["greedy"]["sentences"]
        assert [choice.score for choice in written.choices] == pytest.approx(
            EXPECTED[name]["greedy"]["scores"], abs=1e-3
        )


def test_the_first_bundled_model_keeps_its_scores(small):
    for case in EXPECTED["bundled"]:
        report, ranks = (
            small.score(case["sentences"]),
            small.rank(case["sentences"][:1], case["sentences"], preset="planner"),
        )
        expected = [*case["misfit"], case["coherence"], *case["rank"]]
        assert [*report.misfit, report.coherence, *ranks] == pytest.approx(expected, abs=1e-3)


def test_a_mid_epoch_checkpoint_resumes_to_the_same_model():
    module = StoryModule.load_from_checkpoint("mid-epoch.ckpt", weights_only=True)
    data = StoryDataModule(module.config, ["stories.jsonl"])
    tiny.trainer(max_epochs=2).fit(module, datamodule=data, ckpt_path="mid-epoch.ckpt")
    assert_answers(module.model, "checkpoint", 5e-3)


@pytest.mark.parametrize("name", ["run", "adapted-run"])
def test_a_run_resumes_to_the_same_model_without_the_one_that_it_began_from(name, cli, monkeypatch):
    monkeypatch.setattr(model_folder, "BUNDLED", Path("nowhere"))
    cli("train", "stories.jsonl", "-o", name, "--resume")
    assert_answers(StoryModel.from_pretrained(f"{name}/model"), name, 5e-3)


def test_a_config_describes_the_same_model():
    config = load_config("config.yaml")
    assert (config.backbone.tuning, config.backbone.lora_rank, config.memory.rank) == ("lora", 2, 2)
    assert not config.backbone.hints and config.backbone.precision == "float32" and not config.critic.enabled
    assert load_config("adapted-run/config.yaml").training.start_from == "tdvae-small"


def test_the_flashback_model_the_labeller_and_the_storylines():
    story = FlashbackModel.from_pretrained(Path("flashback")).generate("Ada found a key.", "after,before")
    assert story.sentences == EXPECTED["flashback"]
    found = TemporalLabeller.from_pretrained(Path("labeller")).storyline(
        EXPECTED["labeller"]["sentences"], extractor=lambda lines: [Event(line.split()[-3]) for line in lines]
    )
    assert found.order == EXPECTED["labeller"]["order"]
    records = [story.to_record() for story in read_storylines(Path("storylines.jsonl"))]
    assert records == list(map(json.loads, Path("storylines.jsonl").read_text().splitlines()))


def test_a_journal_answers_in_place_of_its_scorer():
    scorer = SimpleNamespace(fingerprint="lengths", rank=lambda *_: 1 / 0)
    results = run_coherence(read_stories("long.jsonl"), {"lengths": scorer}, tasks=["next"], folder="journal")
    assert results.means()["lengths"]["next/Next of 10"]["mean"] == EXPECTED["journal"]


def test_a_studys_key():
    assert analyse(read_answers("answers.csv", "key.json"))["systems"] == EXPECTED["study"]


@pytest.mark.filterwarnings("ignore")
def test_a_program_written_against_its_api(parser):
    upgrades.run_upgraded(HERE / "program_v1.py")
