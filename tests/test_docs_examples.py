"""Run each page's examples in order, in a folder that holds the files that they name.

`make test` puts tiny models in the place of the default model and of the large writer, and `make test-large` does not.
Training is always cut to a few steps of a tiny model. The commands of the benchmarks page take hours, and are not run.
"""

import csv
import re
import shlex
import shutil
from pathlib import Path

import pytest
import tiny
import tiny_flashback
from transformers import AutoModelForCausalLM, AutoTokenizer

import tdvae_stories
from tdvae_stories.storage import model_folder

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```(python|sh)\n(.*?)```", re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if EXAMPLE.search(page.read_text(encoding="utf-8")) and page.name != "benchmarks.md"
]
LARGE_WRITER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
FOUR_PROCESSES = 'devices=4, strategy="ddp"'
SHORT = ["trainer.accelerator=cpu", "trainer.max_epochs=1", "training.batches_per_epoch=2"]
SMALL_PLANNER = ["planner.gap_weight=1", "planner.summary_width=8", "memory.enabled=true", "memory.word_head=true"]


@pytest.fixture
def folder(tmp_path, elsewhere):
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(ROOT / "tests/text/documents/pandoc/hives.docx", "draft.docx")
    for name in ("chapters", "books", "stories", "ratings"):
        Path(name).mkdir()
    for name in ("draft.txt", "draft.md", "chapters/1.txt", "books/1.txt"):
        Path(name).write_text(" ".join(tiny.sentences(name, 30)))
    for name in ("stories.jsonl", "stories/all.jsonl"):
        tiny.write_corpus(Path(name), count=30)
    for name in ("ours", "plain", "gold"):
        tiny.write_corpus(Path(f"{name}.jsonl"), count=3, seed=name)
    Path("report.jsonl").write_text(f'{{"text": "{" ".join(f"Gull {at} flew." for at in range(30))}"}}\n' * 3)
    Path("stories.csv").write_text("text\n" + "".join(f"{name} ran. It rained. {name} slept.\n" for name in tiny.NAMES))
    shutil.copy(ROOT / "tests/releases/v2/ratings.jsonl", "ratings")
    return tmp_path


def use_tiny_default(model, folder, monkeypatch):
    bundled = folder / "bundled"
    model.save_pretrained(bundled / "tdvae")
    for name in ("flashback", "labeller"):
        (bundled / name).symlink_to(model_folder.BUNDLED / name)
    monkeypatch.setattr(model_folder, "BUNDLED", bundled)


def names_that_pages_assume(gpt2):
    draft = tiny.sentences(0, 12)
    return {
        "model": tdvae_stories.StoryModel.from_pretrained(),
        "ServerWriter": tdvae_stories.ServerWriter,
        **dict.fromkeys(["text", "draft"], " ".join(draft)),
        "before": " ".join(draft[:4]),
        "rest": " ".join(draft[6:]),
        "candidates": draft[4:6],
        "causal_model": AutoModelForCausalLM.from_pretrained(gpt2),
        "tokenizer": AutoTokenizer.from_pretrained(gpt2),
        "my_service": lambda prompt, n, seed: tiny.sentences(seed, n),
    }


def commands(script):
    """Return the arguments of each `tdvae-stories` line. A loop over models is run for each."""
    loop = re.search(r"for model in (.*);", script)
    lines = re.findall(r"(?m)^ *tdvae-stories (.*)", script.replace("\\\n", ""))
    models = loop[1].split() if loop else [""]
    return [shlex.split(line.replace("$model", model), comments=True) for model in models for line in lines]


def answer_the_study():
    with Path("tasks.csv").open(encoding="utf-8-sig") as tasks:
        rows = [f"{task['item']},1,2,3\n" for task in csv.DictReader(tasks)]
    Path("answers.csv").write_text("item,rank_A,rank_B,rank_C\n" + "".join(rows))


@pytest.mark.filterwarnings("ignore::UserWarning")  # tiny models stop short, and their stages start afresh
@pytest.mark.parametrize("is_tiny", [True, pytest.param(False, marks=pytest.mark.large)], ids=["tiny", "large"])
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_examples_run(page, is_tiny, folder, gpt2, bart, build, server, parser, cli, monkeypatch):
    if is_tiny:
        use_tiny_default(build(*SMALL_PLANNER), folder, monkeypatch)
    load_config = tdvae_stories.load_config
    monkeypatch.setattr(
        tdvae_stories, "load_config", lambda name, changes=(): load_config(name, tiny.settings(gpt2, *changes))
    )
    smaller = {
        "train": [*tiny.settings(gpt2, "backbone.lora_skips=1", "memory.skips=1"), *SHORT],
        "train-critic": [f"data.forgers=[{gpt2}]", *SHORT],
        "train-flashback": [*tiny_flashback.settings(bart), *SHORT],
        "benchmark": ["--forger", gpt2],
    }
    names = names_that_pages_assume(gpt2)
    ran = 0
    for language, example in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        example = re.sub(r"http://localhost:\d+/v1", server.url, example)
        if is_tiny:
            example = example.replace(LARGE_WRITER, str(gpt2))
        if language == "python":
            exec(example.replace(FOUR_PROCESSES, "devices=1"), names)  # tests/training/test_processes.py starts several
            ran += 1
        for arguments in commands(example) if language == "sh" else []:
            if arguments[:2] == ["study", "analyse"]:
                answer_the_study()
            if "--output" in arguments or "-o" in arguments:
                arguments += smaller.get(arguments[0], [])
            cli(*arguments)
            ran += 1
    assert ran
