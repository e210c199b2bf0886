"""Uses every name in docs/api.md of commit 5be5883, as that page had it. It runs inside v1/, and is never edited."""

import sys
from contextlib import suppress
from pathlib import Path

import pytorch_lightning as pl
import torch

from tdvae_stories import StoryDataModule, StoryModel, StoryModule, load_config, read_stories, split_sentences
from tdvae_stories.cli import main
from tdvae_stories.evaluation import (
    ChoiceAccuracy,
    PairwiseAccuracy,
    TopKAccuracy,
    draw_stories,
    run_coherence,
    run_generation,
    run_senteval,
    standard_scorers,
)
from tdvae_stories.flashback import (
    Event,
    FlashbackDataModule,
    FlashbackModel,
    FlashbackModule,
    FlashbackStory,
    Storyline,
    TemporalLabeller,
    extract_events,
    load_flashback_config,
)
from tdvae_stories.models import Planner, PlannerConfig
from tdvae_stories.study import Rating, analyse, export_study, read_answers

text = "Ada found a key. The key was old. Nobody knew!"
model = StoryModel.from_pretrained(source="frozen", trust_planner_code=False).to("cpu")
settings = {"mode": "both", "score": "fit", "cohesion": 30, "look_ahead": True, "plan_strength": 0.5, "top_p": 0.9}
result = model.generate(text, 2, 2, 4, 0, preset="default", max_tokens=30, **settings)
assert result.text == " ".join(result.sentences) and "<html" in result.to_html()
assert all(isinstance(other.score, float) and other.text for choice in result.choices for other in choice.alternatives)
assert list(model.stream(text, 2, 2, 4, 0, max_tokens=30, **settings)) == result.choices
assert len(model.generate_many([text, text], 1, [0, 1], writer="gpt2")) == 2
assert model.generate(text, 1, writer=lambda story, count: ["It rained."]).sentences == ["It rained."]
report = model.score(split_sentences(text))
assert len(report.sentences) == len(report.misfit) == 3 and isinstance(report.coherence, float) and report.to_html()
assert (
    len(model.rank(text, ["It rained.", "It snowed."]))
    == len(model.sample(text, 2, 40, 0, top_p=0.9, writer=None))
    == 2
)
assert model.plan(text, 4).shape == (4, 16) and model.encode(["One.", "Two."]).shape == (2, 16)
beliefs, _ = model.planner.observe(model.encode(["One."])[None])
assert model.planner.predict(beliefs, sample=True).shape == model.planner.rollout(beliefs, 5).shape
model.save_pretrained("copy", half=True)


class Own(Planner):
    def __init__(self, config: PlannerConfig, vector_width):
        super().__init__(config, vector_width)
        self.map = torch.nn.Linear(vector_width, vector_width)

    def observe(self, vectors, state=None):
        return vectors, None

    def predict(self, beliefs):
        return self.map(beliefs).unsqueeze(-2)

    def loss(self, vectors, lengths):
        return {"own": (self.map(vectors[:, 0]) - vectors[:, 1]).square().mean()}


def fit(module, data):
    pl.Trainer(max_steps=2, accelerator="cpu", logger=False, enable_checkpointing=False).fit(module, datamodule=data)
    return module.model


overrides = [
    "training.start_from=copy",
    "training.parts=[planner]",
    "planner.kind=__main__:Own",
    "data.cache_dir=cache",
]
config = load_config(path=None, overrides=overrides)
assert len(fit(StoryModule(config), StoryDataModule(config, ["stories.jsonl"])).score(text).misfit) == 3

stories = draw_stories(read_stories("long.jsonl", format="jsonl", encoding="utf-8"), 2, 15, 20, 0)
scorers = standard_scorers(["tdvae", "tdvae-paper", "lm", "words", "surface", "random"], "frozen", "cpu")
results = run_coherence(stories, {**scorers, "mine": model}, forger=lambda story, seed: "It rained.", seed=1)
assert "mine" in str(results) and results.to_dict()["means"] == results.means() and results.differences()
systems = {"gold": None, "mine": lambda stories, count, seeds: [["It rained."] * count for _ in stories]}
Path("longer.txt").write_text(" ".join([text] * 9))
assert run_generation(read_stories("longer.txt"), systems, judge="gpt2").differences()["mine"]
Path("senteval/probing").mkdir(parents=True)
Path("senteval/probing/length.txt").write_text(
    "".join(f"{s}\tlong\t{text}\n{s}\tshort\tNo.\n" for s in ["tr", "va", "te"])
)
assert run_senteval("senteval", {"mine": model.encode}) == {"mine": {"length": 100}}
for metric, arguments in (
    (TopKAccuracy(1), ([0, 1], [1])),
    (PairwiseAccuracy(), (1, 0)),
    (ChoiceAccuracy(), ([0, 1], 1)),
):
    metric.update(*arguments)
    assert metric.compute() == 1 and metric.interval() is None

writer, labeller = FlashbackModel.from_pretrained(source="./flashback"), TemporalLabeller.from_pretrained("./labeller")
story = writer.to("cpu").generate(
    "Ada ran.", ["after"], 0, prompt=False, best_of=2, labeller=labeller, planner=model, beam=2
)
assert isinstance(story, FlashbackStory) and story.flashbacks == [1] and story.text and len(story.sentences) == 2
assert len(writer.generate_many(["Ada ran."], ["before"], [0], story_temperature=0.5)) == 1
storyline = labeller.storyline(text, extractor=extract_events, voters=[labeller])
assert isinstance(storyline, Storyline) and storyline[0] == Event("found", "Ada", "a key") and len(storyline.order) == 2
config = load_flashback_config(path=None, overrides=["model.name=bart", "data.cache_dir=cache"])
fit(FlashbackModule(config), FlashbackDataModule(config, ["storylines.jsonl"])).save_pretrained("writer", half=True)

export_study({"a": ["One."], "b": ["Two."]}, "new-tasks.csv", "new-key.json", seed=1, requested=[["after"]])
assert "rank_A" in Path("new-tasks.csv").read_text()
ratings = [*read_answers("answers.csv", "key.json", "utf-8"), Rating(0, "first", "me", 2, 1.0, ["after"], ["after"])]
assert {"systems", "paired_tests", "krippendorff_alpha", "regression_of_interest"} <= analyse(ratings).keys()

flags = "--model frozen --device cpu --encoding utf-8 --trust-planner-code --json --html page.html"
search = (
    "--sentences 1 --mode both --preset paper --beam 1 --candidates 2 --score fit --cohesion 1 --look-ahead --seed 0"
)
for command in (f"score {flags}", f"generate {flags} {search} --plan-strength 1 --max-tokens 30 --top-p 0.9"):
    sys.argv = ["tdvae-stories", *command.split(), text]
    Path("page.html").unlink(missing_ok=True)
    with suppress(SystemExit):
        main()
    assert Path("page.html").exists()
