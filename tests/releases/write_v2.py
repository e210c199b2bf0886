"""Write the files in v2/, and the answers that go with them. It is run once, by the release that they stand for:

    git worktree add /tmp/v2 6ff8e3b
    PYTHONPATH=/tmp/v2:/tmp/v2/tests python tests/releases/write_v2.py tests/releases/v2

They stand on the base models and the corpora of v1/, so a test copies both folders into one and works inside it.
"""

import io
import json
import os
import shutil
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import tiny
import tiny_flashback
import torch
from write_v1 import EVERYTHING, GPT2, RUN, STORY, command, nudged, stop_at_fourth_batch

from tdvae_stories import StoryDataModule, StoryModel, StoryModule
from tdvae_stories.flashback import Event, FlashbackModel, FlashbackModule, TemporalLabeller
from tdvae_stories.training.corpus import Corpus

SHARED_WITH_V1 = ("gpt2", "bart", "bert", "stories.jsonl", "storylines.jsonl")
CRITIC = ("critic.width=8", "critic.state_width=4", "data.forgers=[gpt2]", "data.cache_dir=cache")
DRAFT = "# The Key\n\n{}\n\n* * *\n\n{}\n".format(" ".join(tiny.sentences(1, 9)), " ".join(tiny.sentences(2, 30)))


def answers(folder):
    model = StoryModel.from_pretrained(folder)
    report, planners = model.score(STORY), model.score(STORY, critic=False)
    return {
        "misfit": report.misfit,
        "coherence": report.coherence,
        "planner's misfit": planners.misfit,
        "rank": model.rank(STORY[:4], STORY[3:8]),
        "rank in a gap": model.rank(STORY[:4], STORY[3:8], after=STORY[8:]),
        "plan": model.plan(STORY, 7)[-1].tolist(),
        "vector": model.encode(STORY)[2].tolist(),
    }


def write_models():
    for name, overrides in {
        "hinted": [*EVERYTHING, "backbone.hints=true", "encoder.shortcuts=true", "encoder.reads_embeddings=true"],
        "other-source": ["encoder.source=bert", "planner.kind=lstm", "planner.head_per_jump=true"],
    }.items():
        model = nudged(StoryModel(tiny.config(GPT2, *overrides)))
        with torch.no_grad():
            model.encoder.standardise.update(model.encoder(STORY, learns_moments=True))
        model.save_pretrained(name, half=name == "other-source")
    command("train-critic", "stories.jsonl", "--model", "hinted", *CRITIC,
            "trainer.max_epochs=6", "training.learning_rate=0.01", "-o", "critic-run")  # fmt: skip
    rated = [{"sentences": tiny.sentences(seed, 6)[:: 1 - seed % 2 * 2], "rating": 1 - seed % 2} for seed in range(8)]
    Path("ratings.jsonl").write_text("\n".join(map(json.dumps, rated)))
    command("calibrate", "critic-run/model", "stories.jsonl", "--split", "train", "--ratings", "ratings.jsonl",
            "-o", "criticised")  # fmt: skip
    expected = {name: answers(name) for name in ("hinted", "other-source", "criticised")}
    expected["critic-run"] = answers("critic-run/model")
    shutil.rmtree("critic-run/model")  # its checkpoint stays, to be exported
    return expected


def write_report():
    """Longer than the tiny model's window, so that the windows' edges count too."""
    Path("draft.md").write_text(DRAFT)
    with redirect_stdout(printed := io.StringIO()):
        command("score", "draft.md", "--model", "criticised", "--threshold", "0.02", "--json", "--html", "report.html")
    Path("report.json").write_text(json.dumps(json.loads(printed.getvalue())) + "\n")


def write_run():
    arguments = ["train", "stories.jsonl", *tiny.settings(GPT2, *EVERYTHING, *RUN), "data.cache_dir=cache"]
    command(*arguments, "-o", "whole-run")
    with patch.object(StoryModule, "on_train_batch_start", stop_at_fourth_batch):
        command(*arguments, "-o", "run")
    return {"run": answers("whole-run/model")}


def write_prepared_corpus():
    StoryDataModule(tiny.config(GPT2, "data.cache_dir=prepared"), ["stories.jsonl"]).prepare_data()
    corpus = Corpus(next(Path("prepared").glob("*.arrow")))
    rows = {split: corpus.rows(split).tolist() for split in ("train", "validation", "test")}
    return {"prepared": {split: [asdict(corpus[row])["sentences"] for row in rows[split]] for split in rows}}


def write_flashback_files():
    settings = ["model.name=bart", "model.lora_rank=2", "model.dropout=0", "data.batch_size=3", "data.cache_dir=cache"]
    arguments = ["train-flashback", "storylines.jsonl", *settings, *RUN, "training.learning_rate=0.01"]
    command(*arguments, "-o", "whole-flashback-run")
    with patch.object(FlashbackModule, "on_train_batch_start", stop_at_fourth_batch):
        command(*arguments, "-o", "flashback-run")
    shutil.copytree("whole-flashback-run/model", "flashback")
    story = FlashbackModel.from_pretrained(Path("flashback")).generate("Ada found a key.", "after,before")

    tiny_flashback.write_pairs(Path("pairs.jsonl"), 100)
    command("train-labeller", "pairs.jsonl", "model.name=bert", "model.lora_rank=4", "training.learning_rate=0.02",
            "trainer.max_epochs=25", "training.warmup_steps=0", "-o", "labeller-run")  # fmt: skip
    shutil.copytree("labeller-run/model", "labeller")
    sentences = tiny_flashback.planned(3, 12).sentences
    found = TemporalLabeller.from_pretrained(Path("labeller")).storyline(
        sentences, extractor=lambda lines: [Event(line.split()[-3], "", "") for line in lines]
    )
    return {"flashback": story.sentences, "labeller": {"sentences": sentences, "order": found.order}}


def remove(*names):
    for path in map(Path, names):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    shutil.copytree(folder.with_name("v1"), folder)
    os.chdir(folder)
    remove(*{path.name for path in folder.iterdir()} - {*SHARED_WITH_V1})
    torch.manual_seed(0)
    expected = write_models() | write_run() | write_prepared_corpus() | write_flashback_files()
    write_report()
    Path("expected.json").write_text(json.dumps(expected) + "\n")
    remove(*SHARED_WITH_V1, "cache", "whole-run", "whole-flashback-run", "labeller-run", "pairs.jsonl")
    remove(*Path().rglob("*.lock"), *Path().glob("*/logs"))
    for manifest in (*Path().glob("*/config.json"), *Path().glob("*/README.md")):
        manifest.write_text(manifest.read_text().replace(f"{folder}/", ""))
    checkpoint = torch.load("critic-run/last.ckpt")
    checkpoint["hyper_parameters"]["config"]["backbone"]["name"] = "gpt2"
    torch.save(checkpoint, "critic-run/last.ckpt")
