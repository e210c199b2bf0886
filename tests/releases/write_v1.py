"""Write the files in v1/, and the answers that go with them. It is run once, by the release that they stand for:

    git worktree add /tmp/v1 5be5883
    PYTHONPATH=/tmp/v1:/tmp/v1/tests python tests/releases/write_v1.py tests/releases/v1

Every path in them is relative, so a test copies the folder and works inside it. The stories are made up by rule.
"""

import json
import os
import re
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import tiny
import tiny_flashback
import torch
from pytorch_lightning.callbacks import ModelCheckpoint

from tdvae_stories import StoryDataModule, StoryModel, StoryModule, load_config, read_stories, split_sentences
from tdvae_stories.cli import main
from tdvae_stories.evaluation import run_coherence
from tdvae_stories.flashback import Event, FlashbackDataModule, FlashbackModel, FlashbackModule, TemporalLabeller
from tdvae_stories.study import analyse, export_study, read_answers

GPT2, STORY = Path("gpt2"), tiny.sentences(0, 12)
RUN = ("training.batches_per_epoch=6", "trainer.max_epochs=2", "trainer.accelerator=cpu", "training.warmup_steps=2")
EVERYTHING = ("backbone.tuning=lora", "backbone.lora_rank=2", "memory.enabled=true", "memory.rank=2")


def nudged(model):
    """Adapters and the memory start at zero, where losing them would not show."""
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.02 * torch.randn_like(weight) * weight.requires_grad
    return model


def answers(folder):
    model = StoryModel.from_pretrained(folder)
    report = model.score(STORY)
    return {
        "misfit": report.misfit,
        "coherence": report.coherence,
        "rank": model.rank(STORY[:4], STORY[3:8]),
        "plan": model.plan(STORY, 7)[-1].tolist(),
    }


def greedy_writing(folder):
    """It depends on the weights, and not on how a release turns a seed into draws."""
    model = StoryModel.from_pretrained(folder)
    written = model.generate(STORY, 3, 1, 1, preset="paper", mode="both" if model.memory else "rerank", top_p=1e-6)
    return {"sentences": written.sentences, "scores": [choice.score for choice in written.choices]}


def command(*arguments):
    sys.argv = ["tdvae-stories", *arguments]
    with suppress(SystemExit):
        main()


def stop_at_fourth_batch(module, batch, index):
    if index == 3:
        os.kill(os.getpid(), signal.SIGTERM)


def write_models():
    expected = {}
    for name, overrides in {
        "frozen": ["memory.enabled=true"],
        "lora": [*EVERYTHING, "planner.kind=lstm"],
        "full": ["backbone.tuning=full", "planner.kind=transformer", "backbone.layer=null"],
        "half": ["planner.shortcuts=true", "backbone.layer=0"],
    }.items():
        model = nudged(StoryModel(tiny.config(GPT2, *overrides)))
        model.encoder.standardise.update(torch.randn(9, 16))
        model.save_pretrained(name, half=name == "half")
        expected[name] = answers(name)
        expected[name]["greedy"] = greedy_writing(name)
    return expected


def write_runs():
    config = tiny.config(GPT2, *RUN, *EVERYTHING)
    module, every_step = StoryModule(config), ModelCheckpoint("steps", "{step}", every_n_train_steps=4, save_top_k=-1)
    trainer = tiny.trainer(max_epochs=2, enable_checkpointing=True, callbacks=[every_step])
    trainer.fit(module, datamodule=StoryDataModule(config, ["stories.jsonl"]))
    module.model.save_pretrained("whole")
    checkpoint = torch.load("steps/step=4.ckpt")
    torch.save(checkpoint | {"callbacks": {}}, "mid-epoch.ckpt")  # the callback's state holds absolute paths
    expected = {"checkpoint": answers("whole")}

    # A folder called tdvae stands in for the bundled model that a run began from, and is then taken away.
    shutil.copytree("frozen", "tdvae")
    adapt = ["training.start_from=tdvae", "training.parts=[planner]", *(s for s in tiny.SETTINGS if "data." in s)]
    for name, settings in {"run": tiny.settings(GPT2, *EVERYTHING), "adapted-run": adapt}.items():
        arguments = ["train", "stories.jsonl", *settings, *RUN, "data.cache_dir=cache"]
        command(*arguments, "-o", f"whole-{name}")
        with patch.object(StoryModule, "on_train_batch_start", stop_at_fourth_batch):
            command(*arguments, "-o", name)
        expected[name] = answers(f"whole-{name}/model")
    shutil.copy("run/config.yaml", "config.yaml")
    return expected


def write_flashback_files():
    tiny_flashback.write_models(Path())
    tiny_flashback.write_corpus(Path("storylines.jsonl"), 8)
    config = tiny_flashback.config(Path("bart"), "model.lora_rank=2")
    module = FlashbackModule(config)
    tiny.trainer().fit(module, datamodule=FlashbackDataModule(config, ["storylines.jsonl"]))
    nudged(module.model).save_pretrained("flashback")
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


class Lengths:
    fingerprint = "lengths"

    def rank(self, sentences, candidates):
        return [len(candidate) for candidate in candidates]


def write_benchmark_files():
    stories = list(read_stories(tiny.write_corpus(Path("long.jsonl"), 2, (15, 17))))
    results = run_coherence(stories, {"lengths": Lengths()}, tasks=["next"], folder="journal")
    export_study({"first": STORY[:3], "second": STORY[3:6]}, "tasks.csv", "key.json")
    items = json.loads(Path("key.json").read_text())["items"]
    rows = [f"{name},{ranks}" for name, ranks in zip(items, ["1,2", "2,1", "2,1"], strict=True)]
    Path("answers.csv").write_text("\n".join(["item,rank_A,rank_B", *rows]))
    return {
        "journal": results.means()["lengths"]["next/Next of 10"]["mean"],
        "study": analyse(read_answers("answers.csv", "key.json"))["systems"],
    }


def bundled_answers(lighthouse):
    model, expected = StoryModel.from_pretrained("tdvae"), []
    for sentences in (lighthouse, lighthouse[::-1], lighthouse[:2], STORY):
        report = model.score(sentences)
        ranks = model.rank(sentences[:1], sentences)
        expected.append({"sentences": sentences, "misfit": report.misfit, "coherence": report.coherence, "rank": ranks})
    return {"bundled": expected}


if __name__ == "__main__":
    expected = bundled_answers(split_sentences((Path(__file__).parents[2] / "examples/lighthouse.txt").read_text()))
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir()
    os.chdir(folder)
    tiny.write_gpt2(GPT2)
    # Without dropout, a resumed run does not depend on how a later release batches its sentences.
    (GPT2 / "config.json").write_text(re.sub(r'(_pdrop": )0.1', r"\g<1>0.0", (GPT2 / "config.json").read_text()))
    tiny.write_corpus(Path("stories.jsonl"), 30)
    expected |= write_models() | write_runs() | write_flashback_files() | write_benchmark_files()
    assert load_config("config.yaml").backbone.tuning == "lora"
    Path("expected.json").write_text(json.dumps(expected) + "\n")
    for name in ("cache", "steps", "tdvae", "whole", "whole-run", "whole-adapted-run", "labeller-run"):
        shutil.rmtree(name)
    for name in ("pairs.jsonl", "tasks.csv"):
        Path(name).unlink()
    for manifest in (*Path().glob("*/config.json"), *Path().rglob("hparams.yaml")):
        manifest.write_text(manifest.read_text().replace(f"{folder}/", ""))
    checkpoint = torch.load("adapted-run/last.ckpt")
    checkpoint["hyper_parameters"]["config"]["backbone"]["name"] = "gpt2"
    torch.save(checkpoint, "adapted-run/last.ckpt")
