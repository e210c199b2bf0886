"""A run's folder, its checkpoints, and resuming within one process."""

import csv
import errno
import shutil

import pytest
import tiny
import torch
from filelock import FileLock
from pytorch_lightning.callbacks import ModelCheckpoint

from tdvae_stories import StoryDataModule, StoryModel, StoryModule, read_stories
from tdvae_stories.text.splits import split_of
from tdvae_stories.training import calibration, checkpoints, run
from tdvae_stories.training.tasks.story import StoryTask

QUIET = ("trainer.accelerator=cpu", "trainer.enable_progress_bar=false", "training.batches_per_epoch=4")
STORY = tiny.sentences(0)


def weights(folder):
    return torch.load(folder / "last.ckpt", weights_only=True)["state_dict"]


@pytest.fixture
def train(gpt2, corpus):
    def train(folder, *overrides, resume=False, corpus=corpus):
        config = tiny.config(gpt2, *QUIET, *overrides)
        return run.train(StoryModule, config, StoryDataModule(config, corpus), folder, resume)

    return train


def test_a_checkpoint_is_plain_small_and_converts_to_the_runs_model(train, tmp_path):
    train(tmp_path / "run")
    assert not any("backbone" in name for name in weights(tmp_path / "run"))
    checkpoints.export(tmp_path / "run" / "last.ckpt", tmp_path / "exported")
    exported, saved = (StoryModel.from_pretrained(tmp_path / name) for name in ("exported", "run/model"))
    assert exported.score(STORY) == saved.score(STORY)
    with (tmp_path / "run" / "logs" / "version_0" / "metrics.csv").open() as log:
        assert {"quick_thoughts", "reconstruction", "kl", "transition", "val/loss"} <= set(next(csv.reader(log)))


def test_an_earlier_run_is_not_overwritten(train, tmp_path):
    train(tmp_path)
    before = weights(tmp_path)
    with pytest.raises(ValueError, match="not empty"):
        train(tmp_path)
    with pytest.raises(ValueError, match=r"planner\.kind=lstm"):
        train(tmp_path, "planner.kind=lstm", resume=True)
    with pytest.warns(UserWarning, match="took no step"):
        train(tmp_path, resume=True)
    tiny.assert_same_weights(weights(tmp_path), before)


def test_a_run_that_fails_to_start_leaves_its_folder_free(train, tmp_path):
    (tmp_path / "bad.jsonl").write_text("{")
    with pytest.raises(ValueError, match="line 1"):
        train(tmp_path / "run", corpus=tmp_path / "bad.jsonl")
    with pytest.raises(ValueError, match=r"trainer\.max_epoch\b"):
        train(tmp_path / "run", "trainer.max_epoch=1")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("bad_step", [2, 4, 5, 11])
def test_a_nan_names_its_term_and_the_run_resumes_from_the_last_good_step(bad_step, train, tmp_path, monkeypatch):
    # A rate this high makes some epochs worse, so the halvings have to survive too.
    recipe = (
        "training.checkpoint_steps=1",
        "training.schedule=plateau",
        "training.learning_rate=0.3",
        "trainer.max_epochs=5",
    )
    train(tmp_path / "whole", *recipe)
    steps, story_losses = [], StoryTask.loss

    def spoil(task, batch):
        steps.extend([1] * task.training)
        terms = story_losses(task, batch)
        return terms | {"kl": terms["kl"] * torch.nan} if len(steps) > bad_step else terms

    with (
        monkeypatch.context() as patch,
        pytest.raises(FloatingPointError, match=f"the kl loss is nan at step {bad_step}"),
    ):
        patch.setattr(StoryTask, "loss", spoil)
        train(tmp_path / "stopped", *recipe)
    assert torch.load(tmp_path / "stopped" / "last.ckpt", weights_only=True)["global_step"] == bad_step
    train(tmp_path / "stopped", *recipe, resume=True)
    tiny.assert_same_weights(weights(tmp_path / "stopped"), weights(tmp_path / "whole"))
    states = [torch.load(tmp_path / name / "last.ckpt")["tdvae_stories"] for name in ("stopped", "whole")]
    assert states[0] == states[1] and states[0]["plateau"]["halvings"] > 0


@pytest.mark.filterwarnings("ignore:Be aware that when using")
def test_lightnings_own_checkpoints_resume_exactly(gpt2, corpus, tmp_path):
    config = tiny.config(
        gpt2, "training.batches_per_epoch=4", "training.schedule=plateau", "training.learning_rate=0.3"
    )

    def fit(resume_from=None, **options):
        module = StoryModule(config)
        tiny.trainer(max_epochs=3, **options).fit(
            module, datamodule=StoryDataModule(config, [corpus]), ckpt_path=resume_from
        )
        return module.state_dict(), module.plateau

    whole = fit(
        enable_checkpointing=True, callbacks=[ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)]
    )
    for step in (3, 4, 5, 8):
        resumed = fit(tmp_path / f"step={step}.ckpt")
        tiny.assert_same_weights(resumed[0], whole[0])
        assert resumed[1] == whole[1]


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "a.ckpt").write_text("half")
    with pytest.raises(ValueError, match="damaged"):
        checkpoints.export(tmp_path / "a.ckpt", tmp_path / "model")


@pytest.mark.parametrize("stop", ["trainer.max_steps=2", "trainer.max_time=00:00:00:00"])
def test_a_run_that_was_stopped_early_goes_on_at_the_next_batch(stop, train, tmp_path):
    recipe = ("trainer.max_epochs=1", "training.schedule=plateau", "training.warmup_steps=0")
    train(tmp_path / "whole", *recipe)
    train(tmp_path / "cut", *recipe, stop)
    assert 0 < torch.load(tmp_path / "cut" / "last.ckpt")["global_step"] < 4
    train(tmp_path / "cut", *recipe, resume=True)
    tiny.assert_same_weights(weights(tmp_path / "cut"), weights(tmp_path / "whole"))


def test_resuming_on_another_corpus_is_refused(train, tmp_path):
    train(tmp_path / "run")
    with pytest.raises(ValueError, match="started on others"):
        train(tmp_path / "run", resume=True, corpus=tiny.write_corpus(tmp_path / "other.jsonl", seed=1))


def test_a_folder_in_use_is_refused(train, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(ValueError, match="another run is using"):
        train(tmp_path, resume=True)


def test_a_finished_run_writes_its_model_again_and_one_without_a_step_says_so(train, tmp_path):
    train(tmp_path / "run")
    expected = StoryModel.from_pretrained(tmp_path / "run" / "model").score(STORY)
    shutil.rmtree(tmp_path / "run" / "model")
    with pytest.warns(UserWarning, match="took no step"):
        train(tmp_path / "run", resume=True)
    assert StoryModel.from_pretrained(tmp_path / "run" / "model").score(STORY) == expected
    with pytest.raises(ValueError, match="nothing was saved"):
        train(tmp_path / "other", "trainer.max_epochs=0")


def test_a_run_inside_its_corpus_resumes(train, tmp_path):
    tiny.write_corpus(tmp_path / "stories.jsonl")
    train(tmp_path / "run", "trainer.max_epochs=1", corpus=tmp_path)
    train(tmp_path / "run", "trainer.max_epochs=2", corpus=tmp_path, resume=True)
    assert torch.load(tmp_path / "run" / "last.ckpt")["global_step"] == 8


@pytest.mark.parametrize("setting", ["accelerator=tpu", "max_time=5m", "max_epochs=two", "enable_checkpointing=false"])
def test_a_bad_trainer_setting_is_named_and_leaves_the_folder_free(setting, train, tmp_path):
    with pytest.raises(ValueError, match=f"trainer.{setting.partition('=')[0]}"):
        train(tmp_path / "run", f"trainer.{setting}")
    assert not (tmp_path / "run").exists()


def test_a_full_disk_names_the_checkpoint_that_is_kept(train, tmp_path, monkeypatch):
    save = torch.save

    def fill_up(content, file):
        if content["global_step"] > 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(content, file)

    monkeypatch.setattr(torch, "save", fill_up)
    with pytest.raises(OSError, match=r"last\.ckpt: No space left on device\. The checkpoint of step 2 is kept"):
        train(tmp_path, "training.checkpoint_steps=2")
    assert torch.load(tmp_path / "last.ckpt")["global_step"] == 2


def test_exporting_imports_no_code_unasked(train, tmp_path):
    train(tmp_path / "run", "planner.kind=own_planner:LastSentence")
    arguments = tmp_path / "run" / "last.ckpt", tmp_path / "model"
    with pytest.raises(ValueError, match="trust_planner_code"):
        checkpoints.export(*arguments)
    checkpoints.export(*arguments, half=True, trusted=True)
    assert StoryModel.from_pretrained(tmp_path / "model", trust_planner_code=True).score(STORY).misfit


def test_resuming_without_a_checkpoint_leaves_the_trained_model_alone(train, tmp_path):
    train(tmp_path)
    (tmp_path / "last.ckpt").unlink()
    before = StoryModel.from_pretrained(tmp_path / "model").stored_weights()
    with pytest.raises(ValueError, match=r"last\.ckpt"):
        train(tmp_path, "trainer.max_epochs=1", resume=True)
    tiny.assert_same_weights(StoryModel.from_pretrained(tmp_path / "model").stored_weights(), before)


@pytest.mark.parametrize("ending", ["trainer.max_steps=1", "training.batches_per_epoch=1"])
@pytest.mark.parametrize("validation_batches", [0, 3])
def test_weights_that_the_last_step_ruined_are_not_saved(ending, validation_batches, train, tmp_path):
    recipe = ("training.learning_rate=1e30", "training.warmup_steps=0", "trainer.max_epochs=1", ending)
    with pytest.raises(FloatingPointError):
        train(tmp_path, *recipe, f"training.validation_batches={validation_batches}")
    assert not (tmp_path / "model").exists() and not (tmp_path / "last.ckpt").exists()


@pytest.mark.parametrize("interval", [2, 3])
def test_checks_within_an_epoch_change_nothing_and_resume_exactly(interval, train, tmp_path):
    recipe = ("training.schedule=plateau", "training.learning_rate=0.3", "training.patience=2", "trainer.max_epochs=5")
    checks = f"trainer.val_check_interval={interval}"
    train(tmp_path / "plain", *recipe, "training.warmup_steps=0")
    for step in (2, 3, 4, 6, -1):
        stop = f"trainer.max_steps={step}"
        train(tmp_path / "checked", *recipe, "training.warmup_steps=0", checks, stop, resume=True)
    tiny.assert_same_weights(weights(tmp_path / "checked"), weights(tmp_path / "plain"))
    checked, plain = (torch.load(tmp_path / name / "last.ckpt")["tdvae_stories"] for name in ("checked", "plain"))
    assert checked == plain and plain["plateau"]["halvings"] > 0


def test_a_strategy_that_spawns_is_refused_at_once(train, tmp_path):
    with pytest.raises(ValueError, match="use ddp"):
        train(tmp_path / "run", "trainer.strategy=ddp_spawn")
    assert not (tmp_path / "run").exists()


def test_a_resumed_run_that_takes_no_step_says_why(cli, gpt2, corpus):
    cli("train", corpus, *tiny.settings(gpt2, *QUIET, "trainer.max_steps=2"), "-o", "run")
    with pytest.warns(UserWarning, match=r"took no step.*trainer\.max_steps=2"):
        assert "Saved" not in cli("train", corpus, "-o", "run", "--resume")


@pytest.mark.parametrize("tuning", ["full", "lora"])
def test_a_checkpoint_opens_from_another_folder(tuning, train, cli, gpt2, corpus, tmp_path, monkeypatch):
    shutil.copytree(gpt2, tmp_path / "base")
    train(tmp_path / "run", "backbone.name=base", f"backbone.tuning={tuning}")
    if tuning == "full":
        shutil.rmtree(tmp_path / "base")
    monkeypatch.chdir(tmp_path / "run")
    cli("export", "last.ckpt", "exported")
    expected = StoryModel.from_pretrained("model").score(STORY)
    assert StoryModel.from_pretrained("exported").score(STORY) == expected
    assert StoryModule.load_from_checkpoint("last.ckpt", weights_only=True).model.score(STORY) == expected
    cli("train", corpus, "-o", ".", "--resume", "trainer.max_epochs=4")


def test_held_out_stories_are_those_of_the_models_own_split(train, cli, corpus, tmp_path, monkeypatch):
    train(tmp_path / "run", "data.split_seed=3")
    seen = []
    monkeypatch.setattr(calibration, "calibrate_planner", lambda model, stories: seen.extend(stories))
    cli("calibrate", "run/model", corpus, "-o", "calibrated")
    held_out = [story.sentences for story in read_stories(corpus) if split_of(story, 3) == "validation"]
    assert sorted(seen) == sorted(story for story in held_out if len(story) >= 5) != []
    with pytest.raises(ValueError, match=r"data\.split_seed=3"):
        train(tmp_path / "next", "training.start_from=run/model")
