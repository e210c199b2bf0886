"""The benchmarks of a story model."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic_core import to_jsonable_python
from typer import Argument, Context, Option

from tdvae_stories.cli.options import (
    CorpusOptions,
    Folder,
    Json,
    ModelOptions,
    Split,
    Stories,
    listed,
    print_figures,
    print_json,
    split_seed_of,
)
from tdvae_stories.storage.outputs import check_tables
from tdvae_stories.text import Story, read_draft

if TYPE_CHECKING:
    from tdvae_stories.evaluation.results import Tables

Scorers = Annotated[str, Option(help="The rows: see docs/benchmarks.md. Differences are against the first.")]


@dataclass
class SampleOptions(CorpusOptions):
    shortest: Annotated[int, Option(min=2, help="The fewest sentences in a story.")] = 25
    longest: Annotated[int, Option(min=2, help="The most sentences in a story.")] = 75
    split: Split = None
    split_seed: Annotated[
        int | None, Option(help="The `data.split_seed` of that training. By default, the model's.")
    ] = None
    seed: int = 0

    def draw(self, count: int, model: ModelOptions) -> list[Story]:
        from tdvae_stories.evaluation import draw_stories

        split_seed = split_seed_of(model.model) if self.split and self.split_seed is None else self.split_seed
        return draw_stories(self.read(self.split, split_seed or 0), count, self.shortest, self.longest, self.seed)


@dataclass
class TableOptions:
    context: Context
    output: Annotated[Path | None, Option("--output", "-o", help="Also write OUTPUT.md, .tex, .csv and .json.")] = None
    json: Json = False

    def __post_init__(self) -> None:
        if self.output:
            check_tables(self.output)

    def described(self, tables: "Tables") -> "Tables":
        """Add the command's arguments to the tables' settings."""
        tables.settings = to_jsonable_python(self.context.params) | tables.settings
        return tables

    def show(self, tables: "Tables") -> None:
        self.described(tables)
        if self.json:
            print_json(tables.to_dict())
        else:
            print(tables)
        if self.output:
            tables.save(self.output)


def coherence(
    sample: SampleOptions,
    model: ModelOptions,
    table: TableOptions,
    cloze: Annotated[Path | None, Option(help="Story Cloze's CSV, with answers.")] = None,
    cloze_items: Annotated[int | None, Option(min=1, help="Only so many from its start.")] = None,
    scorers: Scorers = "tdvae,tdvae-paper,lstm,transformer,lm,words,surface,random",
    score: Annotated[str, Option(help="For each title=folder: fit, the paper's cosine, or both.")] = "fit",
    tasks: str = "swap,mutation,shuffle,next,ahead,gap",
    forger: Annotated[str, Option(help="Writes the mutation task's sentences.")] = "openai-community/gpt2",
    stories: Stories = 400,
    folder: Folder = Path("runs/coherence"),
) -> None:
    """Measure coherence: swap, mutation, block shuffle, next, ahead and gap of 10, copy rate and Story Cloze."""
    from tdvae_stories.evaluation import run_coherence
    from tdvae_stories.generation.forger import ModelForger

    results = run_coherence(
        sample.draw(stories, model) if listed(tasks) else [],
        _rows(scorers, model, score),
        tasks=listed(tasks),
        cloze=cloze,
        cloze_items=cloze_items,
        forger=ModelForger(forger, model.device),
        seed=sample.seed,
        folder=folder,
    )
    table.show(results)


def generation(
    sample: SampleOptions,
    model: ModelOptions,
    table: TableOptions,
    systems: Annotated[str, Option(help="Each may change settings, as in both:plan_strength=0.5:beam=2.")] = (
        "sample,gold,lstm,paper-score,rerank,condition,both"
    ),
    judge: Annotated[str, Option(help="A causal model that took no part.")] = "HuggingFaceTB/SmolLM2-135M",
    stories: Stories = 50,
    folder: Folder = Path("runs/generation"),
) -> None:
    """Continue each story's prompt and first 20 sentences by 5, in several ways, and measure the text."""
    from tdvae_stories.evaluation import run_generation
    from tdvae_stories.evaluation.systems import standard_systems

    drawn = sample.draw(stories, model)
    chosen = standard_systems(listed(systems), model.load())
    table.show(run_generation(drawn, chosen, judge=judge, seed=sample.seed, folder=folder, device=model.device))


def memory(sample: SampleOptions, model: ModelOptions, table: TableOptions, stories: Stories = 50) -> None:
    """Measure the language model's loss on a sentence, given its own vector, the predicted one, another's, or none."""
    from tdvae_stories.evaluation.conditioning import run_conditioning

    table.show(run_conditioning(sample.draw(stories, model), model.load(), sample.seed))


def findings(
    sample: SampleOptions,
    model: ModelOptions,
    table: TableOptions,
    written: Annotated[bool, Option("--written", help="The file's stories have faults, and list them.")] = False,
    kinds: Annotated[
        str, Option(help="The faults to plant. With none, only false alarms are counted.")
    ] = "name,gender,tense,viewpoint,repeat,intruder,contradiction",
    scorers: Scorers = "critic,critic-blind,tdvae,loss,length,random",
    stories: Stories = 200,
    folder: Folder = Path("runs/findings"),
) -> None:
    """Measure the share of faults that `score` flags, by kind, and the share of clean sentences."""
    from tdvae_stories.evaluation.findings import planted_cases, run_findings, written_cases

    cases = (
        written_cases(sample.corpus)
        if written
        else planted_cases(sample.draw(stories, model), listed(kinds), sample.seed)
    )
    table.show(run_findings(list(cases), _rows(scorers, model), folder))


def books(
    files: Annotated[list[Path], Argument(help="Edited novels, one a file or a folder.")],
    model: ModelOptions,
    table: TableOptions,
    words: Annotated[int, Option(min=100, help="How many to score from each third of a book.")] = 5000,
    seed: int = 0,
) -> None:
    """Count the findings in edited novels, and the planted faults that are found in them."""
    from tdvae_stories.evaluation.books import run_books

    table.show(run_books({file.name.partition(".")[0]: read_draft(file) for file in files}, model.load(), words, seed))


def ratings(
    rated: Annotated[Path, Argument(help="A JSON Lines file of rated stories, or a folder of such sets.")],
    model: ModelOptions,
    table: TableOptions,
    scorers: Scorers = "critic,critic-blind,tdvae,loss,length,position",
    folder: Folder = Path("runs/ratings"),
) -> None:
    """Measure how well `coherence` agrees with people's ratings, and `misfit` with their flags."""
    from tdvae_stories.evaluation.ratings import run_ratings
    from tdvae_stories.text.formats.ratings import read_ratings

    table.show(run_ratings(read_ratings(rated), _rows(scorers, model), folder))


def senteval(
    folder: Annotated[Path, Argument(help="SentEval's data, with downstream/ or probing/ in it.")],
    model: ModelOptions,
    table: TableOptions,
    minilm: Annotated[bool, Option("--minilm", help="Add a row for all-MiniLM-L6-v2.")] = False,
    seed: int = 0,
) -> None:
    """Fit linear probes on the model's sentence vectors, and on the language model's mean word embeddings."""
    from tdvae_stories.evaluation import controls, run_senteval
    from tdvae_stories.evaluation.results import Tables
    from tdvae_stories.text.sentences import as_sentences

    loaded = model.load()
    others = {"Mean word embeddings": controls.mean_embeddings(loaded.backbone)}
    others |= {"all-MiniLM-L6-v2": controls.minilm_vectors(model.device)} if minilm else {}
    encoders = {name: lambda texts, encode=encode: encode(as_sentences(texts)) for name, encode in others.items()}
    results = run_senteval(folder, {"Sentence encoder": loaded.encode, **encoders}, seed)
    print_figures(results, 1, table.json)
    if table.output:
        cells = {
            row: {f"SentEval/{task}": {"mean": value, "interval": None, "count": 1} for task, value in tasks.items()}
            for row, tasks in results.items()
        }
        table.described(Tables("", cells, {})).save(table.output)


def _rows(scorers: str, model: ModelOptions, score: str = "fit") -> dict[str, Any]:
    from tdvae_stories.evaluation import standard_scorers

    # The title of a `title=folder` may hold spaces.
    names = [name for part in scorers.split(",") for name in ([part.strip()] if "=" in part else part.split())]
    return standard_scorers(names, model.model, model.device, scores=listed(score), **model.loading)
