import io
import json
import subprocess
import sys

import pytest
import tiny

from tdvae_stories import StoryModel

TEXT = " ".join(tiny.sentences(0))


def test_train_then_generate_score_and_benchmark(cli, gpt2, tmp_path, monkeypatch):
    corpus = tiny.write_corpus(tmp_path / "stories.jsonl", 30, (25, 30))
    settings = tiny.settings(gpt2, "training.batches_per_epoch=2", "trainer.accelerator=cpu", "memory.enabled=true")
    assert "val/loss" in json.loads(cli("train", corpus, *settings, "-o", "run", "--json"))["metrics"]
    model, use = StoryModel.from_pretrained("run/model"), ("--model", "run/model")

    expected = model.generate(TEXT, 2, seed=3, mode="both")
    generate = ("generate", TEXT, *use, "--sentences", 2, "--seed", 3, "--mode", "both")
    assert cli(*generate).splitlines() == expected.sentences
    assert json.loads(cli(*generate, "--json"))["choices"][1]["score"] == expected.choices[1].score

    (tmp_path / "my draft.txt").write_text(TEXT)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    for source in (TEXT, "my draft.txt", "-"):
        assert json.loads(cli("score", source, *use, "--json"))["misfit"] == model.score(TEXT).misfit

    cli("score", "my draft.txt", *use, "--html", "score.html")
    cli(*generate, "--html", "generate.html")
    assert (tmp_path / "score.html").read_text() == model.score(TEXT).to_html()
    assert (tmp_path / "generate.html").read_text() == expected.to_html()
    assert "overwrite" in cli("score", TEXT, "--html", "my draft.txt", fails=True)

    few = (corpus, *use, "--stories", 2)
    table = cli(
        "benchmark", "coherence", *few, "--scorers", "tdvae,tdvae-paper,lm,words,surface,random", "--forger", gpt2
    )
    assert all(name in table for name in ("run/model, paper's score", "Chance", "K-10", "Copy rate", "k=5"))
    assert "Gold text" in cli("benchmark", "generation", *few, "--systems", "sample,gold", "--judge", gpt2)
    assert "Its own vector" in json.loads(cli("benchmark", "memory", *few, "--json"))["differences"]


def test_a_study_goes_out_and_comes_back(cli, tmp_path):
    systems = [tiny.write_corpus(tmp_path / f"system{seed}.jsonl", 4, seed=seed) for seed in (0, 1)]
    cli("study", "export", *systems, "-o", "tasks.csv", "--key", "key.json")
    items = json.loads((tmp_path / "key.json").read_text())["items"]
    rows = [f"{name},{'1,2' if item['systems']['A'] == 'system1' else '2,1'}" for name, item in items.items()]
    (tmp_path / "answers.csv").write_text("\n".join(["item,rank_A,rank_B", *rows]))
    assert "| system1 | 1.0000" in cli("study", "analyse", "answers.csv", "--key", "key.json")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["score", "draft.txt"], "no such file"),
        (["score", "my draft.txt"], "no such file"),
        (["score", "drafts/one"], "no such file"),
        (["score", " "], "empty"),
        (["score", ""], "empty"),
        (["score", "It rained.", "--model", "nowhere"], "no such model folder"),
        (["generate", "It rained.", "--device", "toaster"], "toaster"),
        (["train", "stories.jsonl", "-o", "run"], "no such file"),
        (["train", "x", "planner.knd=lstm", "-o", "run"], "planner.knd"),
        (["train", "x", "--config", "none.yaml", "-o", "run"], "none.yaml"),
        (["export", "none.ckpt", "model"], "no such checkpoint"),
        (["benchmark", "coherence", ".", "--split", "dev"], "--split"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause, cli):
    message = cli(*arguments, fails=True)
    assert cause in message and "\n" not in message


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tdvae_stories", "--help"], capture_output=True, text=True
    )
    assert "generate" in result.stdout
    assert not {"torch", "spacy", "numpy"} & {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
