import io
import json
import os
import re
import subprocess
import sys
import warnings

import pytest
import tiny

from tdvae_stories import StoryModel

TEXT = " ".join(tiny.sentences(0))


@pytest.mark.filterwarnings("ignore:.*left out")
def test_train_then_generate_score_and_benchmark(cli, gpt2, tmp_path, monkeypatch):
    corpus = tiny.write_corpus(tmp_path / "stories.jsonl", 30, (25, 30))
    settings = tiny.settings(gpt2, "training.batches_per_epoch=2", "trainer.accelerator=cpu", "memory.enabled=true")
    assert "val/loss" in json.loads(cli("train", corpus, *settings, "-o", "run", "--json"))["metrics"]
    model, use = StoryModel.from_pretrained("run/model"), ("--model", "run/model")

    expected = model.generate(TEXT, 2, seed=3, mode="both")
    generate = ("generate", "--text", TEXT, *use, "--sentences", 2, "--seed", 3, "--mode", "both")
    assert cli(*generate).splitlines() == expected.sentences
    assert json.loads(cli(*generate, "--json"))["choices"][1]["score"] == expected.choices[1].score

    (tmp_path / "my draft.txt").write_text(TEXT)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    for source in (f"--text={TEXT}", "my draft.txt", "-"):
        assert json.loads(cli("score", source, *use, "--json"))["misfit"] == model.score(TEXT).misfit

    cli("score", "my draft.txt", *use, "--html", "score.html")
    cli(*generate, "--html", "generate.html")
    assert (tmp_path / "score.html").read_text() == model.score(TEXT).to_html()
    assert (tmp_path / "generate.html").read_text() == expected.to_html()
    assert "overwritten" in cli("score", "--text", TEXT, "--html", "my draft.txt", fails=True)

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
    assert re.search(r"system1 +\| 1\.0000", cli("study", "analyse", "answers.csv", "--key", "key.json"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["score", "draft.txt"], "no such file"),
        (["score", "my draft.txt"], "no such file"),
        (["score", "drafts/one"], "no such file"),
        (["score", "draft"], "no such file"),
        (["generate", "draft v1.2.txt"], "no such file"),
        (["score", "my draft.docx"], "no such file"),
        (["score", "Zoë.docx"], "no such file"),
        (["score", "Draft (2).docx"], "no such file"),
        (["order", "My Novel"], "no such file"),
        (["score", "It rained. " * 999], "--text"),
        (["generate", "--text", "It rained.", "--after", "The End"], "no such file"),
        (["score", "--text", "It rained.", "--device", "meta"], "meta"),
        (["score", "red\x1b[31m.txt"], "red\\x1b[31m.txt"),
        (["score", "It rained.", "--threshold", "2"], "--threshold"),
        (["score", "--text", "It rained.", "--precision", "int3"], "int3"),
        (["score", "--text", " "], "empty"),
        (["score", ""], "empty"),
        (["score", "--text", "It rained.", "--model", "nowhere"], "no such model folder"),
        (["generate", "--text", "It rained.", "--device", "toaster"], "toaster"),
        (["train", "stories.jsonl", "-o", "run"], "no such file"),
        (["train", "x", "planner.knd=lstm", "-o", "run"], "planner.knd"),
        (["train", "x", "--config", "none.yaml", "-o", "run"], "none.yaml"),
        (["export", "none.ckpt", "model"], "no such checkpoint"),
        (["benchmark", "coherence", ".", "--split", "dev"], "--split"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause, cli):
    message = cli(*arguments, fails=True)
    assert cause in message and "\n" not in message.strip()


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tdvae_stories", "--help"], capture_output=True, text=True
    )
    assert "generate" in result.stdout
    assert not {"torch", "spacy", "numpy"} & {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def run(*arguments, **variables):
    return subprocess.run(
        [sys.executable, "-m", "tdvae_stories", *arguments], capture_output=True, env=os.environ | variables
    )


def test_a_real_process_reports_a_bad_option_in_one_line():
    result = run("generate", "It rained.", "--sentences", "abc")
    (line,) = result.stderr.decode().splitlines()
    assert result.returncode == 2 and line.startswith("error:") and "--sentences" in line


@pytest.fixture
def use(criticised, tmp_path):
    criticised.save_pretrained(tmp_path / "model")
    return "--model", str(tmp_path / "model")


def test_any_script_is_printed_through_a_windows_pipe(use):
    assert (
        "雨が降った"
        in run("score", "--text", "雨が降った。 It rained.", "--all", *use, PYTHONIOENCODING="cp1252").stdout.decode()
    )


def test_findings_lead_to_their_file_line_and_column(cli, use, tmp_path):
    (tmp_path / "book").mkdir()
    texts = {
        "book/chapter2.txt": "Ada found a key.\r\nThe key was old.",
        "book/chapter10.md": "\n  *Rain* fell. Nobody knew!",
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes(text.encode())
    lines = cli("score", "book", *use, "--threshold", 0).splitlines()
    places = {re.fullmatch(r"(\S+): [a-z]+: .+", line)[1] for line in lines}
    assert places == {
        "book/chapter2.txt:1:1",
        "book/chapter2.txt:2:1",
        "book/chapter10.md:2:3",
        "book/chapter10.md:2:16",
    }
    result = json.loads(cli("score", "book", *use, "--threshold", 0, "--json", "--suggest"))
    assert [result["text"][start:end] for start, end in result["spans"]][2] == "*Rain* fell."
    assert all(finding["suggestions"] for finding in result["findings"]) and len(result["chapters"]) == 2
    assert all((tmp_path / name).read_bytes() == text.encode() for name, text in texts.items())
    assert cli("score", "book", *use, "--threshold", 1) == ""


@pytest.mark.parametrize("command", ["score", "generate"])
def test_the_page_never_replaces_the_draft(command, cli, tmp_path):
    (tmp_path / "draft.html").write_text(f"<p>{TEXT}</p>")
    assert "overwritten" in cli(command, "draft.html", "--html", tmp_path / "draft.html", fails=True)


def test_a_gap_and_a_premise_reach_the_model(cli, use, criticised):
    expected = criticised.generate("", 2, seed=0, premise="A lost key", after="Nobody knew!", temperature=0.5)
    options = (
        "--premise",
        "A lost key",
        "--after-text",
        "Nobody knew!",
        "--temperature",
        0.5,
        "--sentences",
        2,
        "--seed",
        0,
    )
    assert cli("generate", *use, *options).splitlines() == expected.sentences


def test_an_empty_story_in_a_study_is_named(cli, tmp_path):
    for name, texts in {"a": ["One.", "", "Three."], "b": ["One.", "Two.", ""]}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    assert "a.jsonl, line 2" in cli(
        "study", "export", "a.jsonl", "b.jsonl", "-o", "t.csv", "--key", "k.json", fails=True
    )


def test_escape_codes_in_a_file_never_reach_the_terminal(cli, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"\x1b]0;title\x07": 1}))
    assert "\\x1b]0;title\\x07" in cli("score", "a.jsonl", fails=True)
    assert "\x1b" not in warnings.formatwarning("left out \x1b[2J.pdf", UserWarning, "", 0)


def test_suggestions_encode_the_draft_once(cli, use, monkeypatch):
    encoded, embed = [], StoryModel.embed
    monkeypatch.setattr(StoryModel, "embed", lambda self, texts: encoded.extend(texts) or embed(self, texts))
    cli("score", "--text", f"Zed hummed. {TEXT}", *use, "--threshold", 0, "--suggest")
    assert encoded.count("Zed hummed.") == 1
