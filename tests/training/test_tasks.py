"""Tasks, and encoders of a user's own, are treated as the built-in ones are."""

import csv
from pathlib import Path

import pytest
import tiny
import torch

from tdvae_stories import CriticModule, StoryDataModule, StoryModel, StoryModule
from tdvae_stories.storage.versions import CHECKPOINT

OWN = "training.tasks=[story,own_task:SentenceLength]"


def test_a_batch_can_be_looked_at_without_a_trainer(gpt2, corpus):
    config = tiny.config(gpt2, "backbone.tuning=lora", "backbone.lora_skips=1")
    module, data = StoryModule(config), StoryDataModule(config, [corpus])
    batches = [task.batches(data.prepared)[0] for task in module.tasks.values()]
    seen = []
    module.on_train_batch_start = lambda batch, _: seen.append(batch)
    tiny.trainer(limit_train_batches=2).fit(module, datamodule=data)
    assert [(batch.kind, batch.blocks, batch.seed) for batch in seen] == [
        (it.kind, it.blocks, it.seed) for it in batches
    ]
    torch.testing.assert_close(batches[0].features, seen[0].features, atol=0.01, rtol=0)


def test_a_task_of_ones_own_trains_by_the_command_resumes_and_is_no_part_of_the_model(cli, gpt2, corpus):
    settings = tiny.settings(
        gpt2, OWN, "training.learning_rate=0.01", "training.schedule=plateau", "training.warmup_steps=0"
    )
    printed = cli("train", corpus, *settings, "-o", "whole")
    assert float(printed.partition("val/length")[2].split()[0]) < 0.3  # always guessing the mean gets about 0.6
    cli("train", corpus, *settings, "trainer.max_steps=5", "-o", "cut")
    cli("train", corpus, *settings, "trainer.max_steps=-1", "-o", "cut", "--resume")
    whole, cut = (torch.load(f"{name}/last.ckpt")["state_dict"] for name in ("whole", "cut"))
    tiny.assert_same_weights(whole, cut)
    assert "tasks.SentenceLength.head.weight" in whole and StoryModel.from_pretrained("cut/model").score("It rained.")
    assert "own_task:SentenceLength" in cli("export", "cut/last.ckpt", "model", fails=True)


@pytest.mark.filterwarnings("ignore:training.tasks leaves out")
@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ("[stories]", "should be story"),
        ("[own_planner:LastSentence]", "Task"),
        ("[story,story]", "two"),
        ("[pairs]", "data.pairs"),
    ],
)
def test_a_bad_task_is_named(tasks, cause, gpt2):
    with pytest.raises(ValueError, match=cause):
        StoryModule(tiny.config(gpt2, f"training.tasks={tasks}"))


def test_the_critic_has_a_module_of_its_own(gpt2):
    config = tiny.config(gpt2, "critic.enabled=true", "training.parts=[critic]")
    assert list(CriticModule(config).tasks) == ["faults"]
    with pytest.raises(ValueError, match="CriticModule"):
        StoryModule(config)


def test_an_encoder_of_ones_own_reads_the_backbone_and_has_its_states_cached(gpt2, corpus, tmp_path):
    config = tiny.config(gpt2, "encoder.kind=own_encoder:MeanState", f"data.cache_dir={tmp_path}")
    module = StoryModule(config)
    tiny.trainer(limit_train_batches=2).fit(module, datamodule=StoryDataModule(config, [corpus]))
    assert module.model.encoder.batches_from_cache > 2 and list(tmp_path.glob("states-*.arrow"))
    tuned = StoryModule(tiny.config(gpt2, "encoder.kind=own_encoder:MeanState", "backbone.tuning=full"))
    assert tuned.tasks["story"].feature("train") is None


def test_an_older_checkpoints_pair_classifier_moves_into_its_task(gpt2):
    module = StoryModule(tiny.config(gpt2, "data.pairs=[x]"))
    older = {name.replace("tasks.pairs.", "pair_classifier."): weight for name, weight in module.state_dict().items()}
    assert "pair_classifier.linear.bias" in older
    tiny.assert_same_weights(CHECKPOINT.upgraded({"state_dict": older}, 2)["state_dict"], module.state_dict())


@pytest.mark.parametrize(("loss", "cause"), [({"kl": torch.ones(())}, "both have"), ({"mine": 1.0}, "scalar tensors")])
def test_a_bad_loss_is_named(loss, cause, gpt2, corpus):
    config = tiny.config(gpt2, "training.tasks=[default,own_task:SentenceLength]")
    module = StoryModule(config)
    module.tasks["SentenceLength"].loss = lambda batch: loss
    with pytest.raises((TypeError, ValueError), match=cause):
        tiny.trainer().fit(module, StoryDataModule(config, [corpus]))


def test_leaving_out_a_task_that_a_part_needs_is_said(gpt2):
    with pytest.warns(UserWarning, match="leaves out memory"):
        StoryModule(tiny.config(gpt2, OWN, "memory.enabled=true"))


def test_each_value_is_logged_once(cli, gpt2, corpus):
    cli(
        "train", corpus, *tiny.settings(gpt2, OWN, "training.batches_per_epoch=40", "trainer.max_epochs=1"), "-o", "run"
    )
    rows = list(csv.DictReader(Path("run/logs/version_0/metrics.csv").read_text().splitlines()))
    counts = {name: sum(bool(row[name]) for row in rows) for name in ("kl", "length", "retrieval", "kl_layer_2")}
    assert counts == {"kl": 20, "length": 20, "retrieval": 2, "kl_layer_2": 2}
