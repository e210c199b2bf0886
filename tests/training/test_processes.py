"""Real processes: two ranks and two nodes over loopback, and runs that are killed."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tiny
import tiny_flashback
import torch

from tdvae_stories import StoryDataModule, StoryModel, StoryModule

RECIPE = ("backbone.tuning=full", "memory.enabled=true", "encoder.dropout=0.1")
RUN = (
    *("training.batches_per_epoch=9", "trainer.max_epochs=2", "trainer.accumulate_grad_batches=2"),
    *("trainer.accelerator=cpu", "training.validation_batches=1", "training.checkpoint_steps=2"),
)
NINE_EACH = "training.batches_per_epoch=18"
TWO_RANKS = ("trainer.devices=2", "trainer.strategy=ddp", NINE_EACH)


def train(folder, gpt2, corpus, processes, kill=None):
    settings = tiny.settings(gpt2, *RECIPE, *RUN, *(TWO_RANKS if processes == 2 else []))
    return launch(folder, ["train", corpus, *settings], kill)


def launch(folder, arguments, kill=None, **variables):
    folder.mkdir(exist_ok=True)
    command = [Path(__file__).parents[1] / "spy_train.py", *arguments, f"data.cache_dir={folder / 'cache'}"]
    command += ["-o", folder / "run", "--resume", "--json"]
    environment = (
        os.environ | {"NOTES": str(folder), "OMP_NUM_THREADS": "1"} | variables | ({"KILL": kill} if kill else {})
    )
    result = subprocess.run(
        [sys.executable, *command], env=environment, capture_output=True, text=True, start_new_session=True, timeout=240
    )
    assert kill or result.returncode == 0, result.stderr
    return result


def batches(folder, rank):
    return [json.loads(line) for line in (folder / f"batches-{rank}.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def whole_run(gpt2, corpus, tmp_path_factory):
    runs = {}

    def whole_run(processes):
        if processes not in runs:
            folder = tmp_path_factory.mktemp("whole")
            runs[processes] = folder, train(folder, gpt2, corpus, processes).stdout
        return runs[processes]

    return whole_run


def test_ranks_take_the_same_kind_of_step_on_different_data(whole_run):
    folder, _ = whole_run(2)
    first, second = batches(folder, 0), batches(folder, 1)
    assert (
        [kind for _, kind, _ in first] == [kind for _, kind, _ in second] == ["story", "language_model", "memory"] * 6
    )
    assert all(one[2] != other[2] for one, other in zip(first, second, strict=True))


def test_ranks_end_with_equal_weights_and_only_one_prepared_data(whole_run):
    folder, _ = whole_run(2)
    tiny.assert_same_weights(*(torch.load(folder / f"weights-{rank}.pt") for rank in (0, 1)))
    assert [path.name for path in folder.glob("prepared-*")] == ["prepared-0.jsonl"]


def test_every_rank_can_save_into_one_folder_at_once(whole_run):
    folder, _ = whole_run(2)
    saved = (StoryModel.from_pretrained(folder / name).stored_weights() for name in ("from-every-rank", "run/model"))
    tiny.assert_same_weights(*saved)


def test_two_ranks_metrics_are_one_processs_though_their_batches_are_uneven(whole_run, corpus):
    folder, printed = whole_run(2)
    module, trainer = StoryModule.load_from_checkpoint(folder / "run" / "last.ckpt", weights_only=True), tiny.trainer()
    (alone,) = trainer.validate(module, datamodule=StoryDataModule(module.config, [corpus]), verbose=False)
    assert trainer.num_val_batches[0] % 2 == 1
    together = json.loads(printed)["metrics"]
    assert {name: together[name] for name in alone} == pytest.approx(alone, rel=1e-5)


@pytest.mark.parametrize(("processes", "kill"), [(1, "SIGINT:5"), (2, "SIGTERM:14"), (2, "SIGKILL:6")])
def test_a_killed_run_resumes_to_the_same_batches_and_weights(processes, kill, whole_run, gpt2, corpus, tmp_path):
    whole, _ = whole_run(processes)
    stopped = train(tmp_path, gpt2, corpus, processes, kill)
    assert kill != "SIGINT:5" or (stopped.returncode == 130 and "step 3 is kept" in stopped.stderr)
    assert (tmp_path / "run" / "last.ckpt").exists() and not list(tmp_path.glob("weights-*"))
    for path in tmp_path.glob("batches-*"):
        path.unlink()
    train(tmp_path, gpt2, corpus, processes)
    for rank in range(processes):
        resumed = batches(tmp_path, rank)
        assert "SIGKILL" in kill or resumed[0][0] > int(kill.partition(":")[2])  # saved on the way out
        assert 0 < resumed[0][0] < 17 and resumed == batches(whole, rank)[resumed[0][0] :]
        tiny.assert_same_weights(*(torch.load(folder / f"weights-{rank}.pt") for folder in (tmp_path, whole)))


def test_two_ranks_train_flashbacks_and_resume_to_the_same_weights(bart, storylines, tmp_path):
    recipe = ("training.storylines=mixture", "training.mixture_mu=4", "training.reward=weighted")
    settings = tiny_flashback.settings(bart, *recipe, *RUN, *TWO_RANKS, "training.batches_per_epoch=10")
    whole, cut, arguments = tmp_path / "whole", tmp_path / "cut", ["train-flashback", storylines, *settings]
    launch(whole, arguments)
    launch(cut, arguments, kill="SIGTERM:6")
    assert not list(cut.glob("weights-*"))
    launch(cut, arguments)
    assert batches(cut, 0) == batches(whole, 0) != batches(whole, 1) == batches(cut, 1)
    for path in (whole / "weights-1.pt", cut / "weights-0.pt", cut / "weights-1.pt"):
        tiny.assert_same_weights(torch.load(path), torch.load(whole / "weights-0.pt"))


def on_two_nodes(root, gpt2, corpus, kills=(None, None), recipe=RECIPE, variables=({}, {})):
    """Each has a folder and a cache of its own."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    arguments = [
        "train",
        corpus,
        *tiny.settings(gpt2, *RUN, NINE_EACH, *recipe, "trainer.num_nodes=2", "trainer.strategy=ddp"),
    ]
    with ThreadPoolExecutor(2) as pool:
        runs = [
            pool.submit(
                launch, root / str(node), arguments, kills[node], NODE_RANK=str(node), **cluster, **variables[node]
            )
            for node in (0, 1)
        ]
        return [run.result() for run in runs]


def test_two_nodes_without_a_shared_disk_resume_after_one_is_killed(whole_run, gpt2, corpus, tmp_path):
    whole, never = whole_run(2)[0], "SIGKILL:99"
    assert all(result.returncode for result in on_two_nodes(tmp_path, gpt2, corpus, (never, "SIGKILL:14")))
    checkpoint = tmp_path / "1" / "run" / "last.ckpt"
    checkpoint.rename(tmp_path / "aside")
    for result in on_two_nodes(tmp_path, gpt2, corpus, (never, never)):
        assert result.returncode == 1 and "give them a shared folder" in result.stderr
    (tmp_path / "aside").rename(checkpoint)
    on_two_nodes(tmp_path, gpt2, corpus)
    expected = StoryModel.from_pretrained(whole / "run" / "model").stored_weights()
    for node in "01":
        tiny.assert_same_weights(
            StoryModel.from_pretrained(tmp_path / node / "run" / "model").stored_weights(), expected
        )


def test_sigterm_stops_a_run_that_is_caching_features(gpt2, corpus, tmp_path):
    stopped = launch(tmp_path, ["train", corpus, *tiny.settings(gpt2, *RUN)], kill="SIGTERM:-2")
    assert stopped.returncode == 143 and not list((tmp_path / "cache").glob("states-*.arrow"))


def test_a_node_waits_for_another_whose_cache_is_cold(gpt2, corpus, tmp_path):
    slow_second_node = [{"TIMEOUT_SECONDS": "4"}, {"TIMEOUT_SECONDS": "4", "SHARD_SECONDS": "6"}]
    on_two_nodes(tmp_path, gpt2, corpus, recipe=["training.validation_batches=0"], variables=slow_second_node)
    assert (tmp_path / "0" / "run" / "model" / "config.json").exists()
