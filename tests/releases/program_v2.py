"""Uses every call and flag in the user docs of commit 6ff8e3b, as they had them. It is never edited.

It runs inside a copy of v1/ and v2/, beside that release's `configs/`.
"""

import json
import shlex
import sys
from pathlib import Path

import pytorch_lightning as pl
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tdvae_stories import StoryDataModule, StoryModel, StoryModule, load_config, read_stories, split_sentences
from tdvae_stories.cli import main
from tdvae_stories.evaluation import (
    ChoiceAccuracy,
    PairwiseAccuracy,
    Scorer,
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
from tdvae_stories.models import (
    TDVAE,
    Encoder,
    EncoderConfig,
    LSTMPlanner,
    Memory,
    MemoryConfig,
    Planner,
    PlannerConfig,
    QuickThoughts,
    TransformerPlanner,
)
from tdvae_stories.study import Rating, analyse, export_study, read_answers
from tdvae_stories.text import Story, as_story, normalise, read_draft

# docs/data.md
story = as_story("# The Thaw\n\nThe river *rose*. Nobody slept.")
assert story.sentences == ["The Thaw", "The river rose.", "Nobody slept."] and story.prompt is None
assert (story.spans[1], story.locate(12), story.chapters) == ((12, 29), (None, 3, 1), [("The Thaw", 0)])
assert (story.paragraph_starts, story.headings, story.scene_starts) == ([0, 1], [0], [1]) and story.text
assert normalise("I ca n't…") == "I can't..." and isinstance(read_draft("draft.md", encoding="utf-8"), Story)

# docs/api.md, docs/findings.md and docs/generation.md
text, rest = "Ada found a key. The key was old. Nobody knew!", "Rain fell all night."
model = StoryModel.from_pretrained("criticised", precision="float32", revision=None, trust_planner_code=False).to("cpu")
report = model.score(Path("draft.md"), critic=True, threshold=0.02)
for finding in report.findings:
    start, end = finding.span
    assert report.text[start:end] == report.sentences[finding.index] and finding.span == report.spans[finding.index]
    assert finding.kind and 0 < finding.probability < 1 and finding.reason
assert report.findings and report.chapters and len(report.misfit) == len(report.sentences) and report.to_html()
assert isinstance(model.score(split_sentences(text), critic=False).coherence, float)

sampling = {"top_p": 0.9, "temperature": 0.8, "no_repeat": 0, "guidance": 0.1, "presence_penalty": 0.5}
ranking = {"score": "fit", "critic": 6, "likelihood": 0.2, "variety": 25, "cohesion": 0, "link": 0.5}
settings = {"mode": "both", "look_ahead": True, "plan_strength": 0.5, "max_tokens": 30, **sampling, **ranking}
result = model.generate(text, 2, 2, 4, 0, after=rest, premise="A key.", flashback=False, preset="default", **settings)
assert result.text.split() == " ".join(result.sentences).split() and "<html" in result.to_html()
assert all(isinstance(other.score, float) and other.text for choice in result.choices for other in choice.alternatives)
streamed = model.stream(text, 2, 2, 4, 0, after=rest, premise="A key.", preset="default", writer=None, **settings)
assert [(choice.text, choice.score) for choice in streamed] == [(it.text, it.score) for it in result.choices]
assert len(model.generate("", sentences=1, premise="Ada found a key.", seed=0, **sampling).sentences) <= 1
assert len(model.generate(text, sentences=1, after=rest, flashback=True, seed=0).sentences) <= 1
assert len(model.generate_many([text, text], 1, [0, 1], preset="paper", writer="gpt2", candidates=4)) == 2
pair = AutoModelForCausalLM.from_pretrained("gpt2"), AutoTokenizer.from_pretrained("gpt2")
assert model.generate(text, 1, seed=0, writer=pair, **sampling).sentences
assert model.generate(text, 1, writer=lambda story, count: ["It rained."]).sentences == ["It rained."]
assert len(model.rewrite(text, index=1, n=2, seed=0, preset="default", writer=None, **sampling)) <= 2
assert len(model.rank(text, ["It rained.", "It snowed."], after=rest)) == 2
assert len(model.sample(text, 2, 40, 0, **sampling, writer=None)) == 2
assert model.plan(text, 4).shape == (4, 16) and model.plan(text, steps=4, samples=3, seed=0).shape == (3, 4, 16)
model.save_pretrained("copy", half=True)
assert StoryModel.from_pretrained("copy").bfloat16().encode(["One.", "Two."]).shape == (2, 16)

# The layers, each alone
vectors, lengths = torch.randn(2, 6, 4), torch.tensor([6, 5])
for kind in (LSTMPlanner, TransformerPlanner, TDVAE):
    planner = kind(PlannerConfig(width=8, latent_width=2, max_jump=4, contrastive_weight=0), vector_width=4)
    sum(planner.loss(vectors, lengths=lengths).values()).backward()
    beliefs, state = planner.observe(vectors, state=None)
    assert planner.predict(beliefs).shape == (2, 6, planner.max_jump, 4)
assert planner.predict(beliefs, sample=True).shape == planner.rollout(beliefs, 4).shape
assert QuickThoughts(EncoderConfig(source="bert", width=8, output_width=4))(["One."]).shape == (1, 8)
assert len(Memory(MemoryConfig(), 4, pair[0].config)(vectors[0])) == pair[0].config.n_layer


class OwnPlanner(Planner):
    def __init__(self, config, vector_width):
        super().__init__(config, vector_width)
        self.map = torch.nn.Linear(vector_width, vector_width)

    def observe(self, vectors, state=None):
        return vectors, None

    def predict(self, beliefs):
        return self.map(beliefs).unsqueeze(-2)

    def loss(self, vectors, lengths):
        return {"own": (self.map(vectors[:, 0]) - vectors[:, 1]).square().mean()}


class OwnEncoder(Encoder):
    def __init__(self, config):
        super().__init__(config, vector_width=3)
        self.map = torch.nn.Linear(2, 3)

    def forward(self, sentences):
        return self.map(torch.tensor([[len(sentence) / 9, sentence.count("e")] for sentence in sentences]))

    def loss(self, vectors, lengths):
        return {"small": vectors.square().mean()}


def fit(module, data, **options):
    trainer = pl.Trainer(max_steps=2, accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.fit(module, datamodule=data, **options)
    return module.model


# docs/training.md
own = ["planner.kind=__main__:OwnPlanner", "encoder.kind=__main__:OwnEncoder"]
config = load_config("configs/cpu.yaml", ["backbone.name=gpt2", "data.cache_dir=cache", *own])
data = StoryDataModule(config, ["stories.jsonl", story, split_sentences(text)])
data.prepare_data()
fit(StoryModule(config), data).save_pretrained("own")
assert len(StoryModel.from_pretrained("own", trust_planner_code=True).score(text).misfit) == 3

# tdvae_stories.evaluation
stories = draw_stories(read_stories("long.jsonl", format="jsonl", encoding="utf-8"), 2, 15, 20, 0)
rows = ["tdvae", "tdvae-paper", "tdvae-link", "critic", "critic-blind", "loss", "lm", "words", "surface", "Old=frozen"]
scorers: dict[str, Scorer] = standard_scorers(rows, "criticised", "cpu", precision="float32")
header = "InputSentence1,InputSentence2,RandomFifthSentenceQuiz1,RandomFifthSentenceQuiz2,AnswerRightEnding"
Path("cloze.csv").write_text(f"{header}\nAda found a key.,The key was old.,Nobody knew!,Ben ran.,1\n")
results = run_coherence(
    stories[:1], {**scorers, "mine": model}, tasks=["swap", "mutation", "gap"], cloze="cloze.csv", cloze_items=1,
    forger=lambda story, seed: "It rained.", seed=1, folder="answers", progress=False,
)  # fmt: skip
assert "mine" in str(results) and results.to_dict()["means"] == results.means() and results.differences()
systems = {"gold": None, "mine": lambda stories, count, seeds: [["It rained."] * count for _ in stories]}
Path("longer.txt").write_text(" ".join([text] * 9))
assert run_generation(
    read_stories("longer.txt"), systems, judge="gpt2", seed=0, folder="answers", device="cpu", progress=False
).differences()["mine"]
Path("senteval/probing").mkdir(parents=True)
Path("senteval/probing/length.txt").write_text(
    "".join(f"{s}\tlong\t{text}\n{s}\tshort\tNo.\n" for s in ["tr", "va", "te"])
)
assert run_senteval("senteval", {"mine": model.encode}, 0) == {"mine": {"length": 100}}
for metric, arguments in (
    (TopKAccuracy(1), ([0, 1], [1])),
    (PairwiseAccuracy(), (1, 0)),
    (ChoiceAccuracy(), ([0, 1], 1)),
):
    metric.update(*arguments)
    assert metric.compute() == 1 and metric.interval() is None

# docs/flashbacks.md
writer = FlashbackModel.from_pretrained("./flashback", revision=None).to("cpu")
labeller = TemporalLabeller.from_pretrained("./labeller", revision=None)
written = writer.generate("Ada ran.", ["after"], 0, prompt=False, best_of=2, labeller=labeller, planner=model, beam=2)
assert isinstance(written, FlashbackStory) and written.flashbacks == [1] and written.text and written.storyline
assert writer.generate_many(["A key."], ["before"], [0], prompt=True, storyline_temperature=1, story_temperature=0.5)
storyline = labeller.storyline(text, extractor=extract_events, voters=[labeller])
assert isinstance(storyline, Storyline) and storyline.events[0] == Event("found", "Ada", "a key") and storyline.order
config = load_flashback_config("configs/flashback/rocstories.yaml", ["model.name=bart", "data.cache_dir=cache"])
fit(FlashbackModule(config), FlashbackDataModule(config, ["storylines.jsonl"])).save_pretrained("writer", half=True)

# docs/studies.md
export_study(
    {"a": ["One."], "b": ["Two."]}, "new-tasks.csv", "new-key.json", seed=1, requested=[["after"]],
    questions=["mark"], contexts=["Zero."],
)  # fmt: skip
ratings = [*read_answers("answers.csv", "key.json", "utf-8"), Rating(0, "first", "me", 2, 1.0, ["after"], ["after"])]
assert {"systems", "paired_tests", "krippendorff_alpha", "regression_of_interest"} <= analyse(ratings).keys()

# The command
pair = {"text": "Ada found it. Ben had lost it.", "e1": {"start": 4}, "e2": {"start": 22}, "label": "after"}
frame = {"is_root": True, "upos": "VERB", "trigger": 1, "args": [{"role": "ARG0", "head": 0}]}
for name, record in {
    "pairs.jsonl": pair,
    "frames.jsonl": {"text": "Ada ran.", "tokens": ["Ada", "ran", "."], "frames": [frame]},
    "faults.jsonl": {"sentences": split_sentences(text), "faults": [{"index": 1, "kind": "tense"}]},
}.items():
    Path(name).write_text(json.dumps(record))
Path("orders.txt").write_text("after\n")
short = "data.cache_dir=cache trainer.max_steps=2 trainer.devices=1"
mine, few = "--model criticised --device cpu --precision float32", "--stories 1 --shortest 4 --seed 0"
two = "--stories 2 --sentences 3 --split train"
COMMANDS = f"""
score draft.md {mine} --html page.html --all --threshold 0.1 --encoding utf-8 --trust-planner-code
score longer.txt {mine} --suggest --json
generate longer.txt {mine} --sentences 1 --seed 0 --premise Keys. --after longer.txt --flashback --html other.html
generate longer.txt {mine} --sentences 1 --mode both --preset paper --beam 1 --candidates 2 --score fit --json
generate longer.txt {mine} --sentences 1 --critic 1 --likelihood 1 --variety 1 --cohesion 1 --look-ahead
generate longer.txt {mine} --sentences 1 --plan-strength 1 --max-tokens 30 --top-p 0.9 --temperature 1 --writer gpt2
generate longer.txt {mine} --sentences 1 --no-repeat 0 --guidance 0 --presence-penalty 0
flashback "Ada ran." --model ./flashback --order after,before --beam 2 --best-of 1 --seed 0 --json
flashback "A key." --model ./flashback --prompt --storyline-temperature 1 --story-temperature 1
order longer.txt --labeller ./labeller --labeller ./labeller
storylines stories.jsonl --labeller ./labeller --output spans.jsonl --span 3 --stories 9 --sentences 6
train --config configs/cpu.yaml stories.jsonl long.jsonl backbone.name=gpt2 planner.kind=lstm {short} --output runs/a
train stories.jsonl "training.parts=[planner]" training.start_from=runs/a/model {short} -o runs/b --resume
export --half runs/b/last.ckpt exported
train-critic stories.jsonl --model exported "data.forgers=[gpt2]" data.max_stories=12 {short} -o runs/critic
calibrate runs/critic/model stories.jsonl --ratings ratings.jsonl -o calibrated
train-flashback spans.jsonl --config configs/flashback/rocstories.yaml model.name=bart {short} --output runs/c
train-labeller pairs.jsonl model.name=bert trainer.max_steps=2 -o runs/d
benchmark coherence long.jsonl {mine} {few} --cloze cloze.csv --output table --scorers tdvae,lm --forger gpt2
benchmark coherence stories.jsonl {mine} {few} --split train --tasks swap --scorers "tdvae,One=frozen" --folder kept
benchmark findings long.jsonl {mine} {few} --kinds "" --scorers critic,tdvae
benchmark findings faults.jsonl {mine} --written
benchmark ratings ratings.jsonl {mine} --scorers critic,tdvae,loss,length,position
benchmark generation longer.txt {mine} {few} --judge gpt2 --systems sample,gold,untuned:writer=gpt2,rerank:critic=0
benchmark memory long.jsonl {mine} {few}
benchmark senteval senteval {mine}
benchmark flashback stories.jsonl --model ./flashback --labeller ./labeller --judge gpt2 {two}
benchmark labeller pairs.jsonl --labeller ./labeller
benchmark events frames.jsonl
study export longer.txt draft.md -o a.csv --key a.json --seed 0 --questions rank --contexts draft.md --orders orders.txt
study analyse answers.csv --key key.json
"""
for command in COMMANDS.strip().splitlines():
    sys.argv = ["tdvae-stories", *shlex.split(command)]
    try:
        main()
    except SystemExit as ending:
        assert not ending.code, f"{command}: {ending.code}"
assert all(Path(name).exists() for name in ("page.html", "other.html", "table.tex", "table.csv", "table.json"))
