"""`benchmark` and its kinds."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tdvae_stories.cli.options import (
    Corpus,
    Device,
    Encoding,
    Folder,
    Format,
    Json,
    Model,
    Precision,
    Split,
    Stories,
    checked_device,
    listed,
    load_model,
    print_figures,
    print_json,
    read_corpus,
)
from tdvae_stories.storage.outputs import check_tables

if TYPE_CHECKING:
    from tdvae_stories.evaluation.results import Tables

app = typer.Typer(help="Measure models against baselines.", no_args_is_help=True, rich_markup_mode=None)

Scorers = Annotated[str, typer.Option(help="The rows: see docs/benchmarks.md. Differences are against the first.")]
Shortest = Annotated[int, typer.Option(min=2, help="The fewest sentences in a story.")]
Longest = Annotated[int, typer.Option(min=2, help="The most sentences in a story.")]
SplitSeed = Annotated[int | None, typer.Option(help="The `data.split_seed` of that training. By default, the model's.")]


def _checked_output(stem: Path | None) -> Path | None:
    if stem:
        check_tables(stem)
    return stem


Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Also write OUTPUT.tex, .csv and .json.", callback=_checked_output),
]


@app.command()
def coherence(
    corpus: Corpus,
    cloze: Annotated[Path | None, typer.Option(help="Story Cloze's CSV, with answers.")] = None,
    cloze_items: Annotated[int | None, typer.Option(min=1, help="Only so many from its start.")] = None,
    model: Model = "tdvae",
    scorers: Scorers = "tdvae,tdvae-paper,lstm,transformer,lm,words,surface,random",
    tasks: Annotated[str, typer.Option()] = "swap,mutation,shuffle,next,ahead,gap",
    forger: Annotated[str, typer.Option(help="Writes the mutation task's sentences.")] = "openai-community/gpt2",
    stories: Stories = 400,
    shortest: Shortest = 25,
    longest: Longest = 75,
    split: Split = None,
    split_seed: SplitSeed = None,
    seed: int = 0,
    format: Format = None,
    encoding: Encoding = "utf-8",
    folder: Folder = Path("runs/coherence"),
    device: Device = "cpu",
    precision: Precision = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """Swap, mutation, block shuffle, next, ahead and gap of 10, copy rate and Story Cloze."""
    from tdvae_stories.evaluation import draw_stories, run_coherence, standard_scorers
    from tdvae_stories.generation.forger import ModelForger

    source = read_corpus(corpus, format, encoding, split, split_seed, model)
    rows = standard_scorers(row_names(scorers), model, checked_device(device), precision=precision)
    results = run_coherence(
        draw_stories(source, stories, shortest, longest, seed) if listed(tasks) else [],
        rows,
        tasks=listed(tasks),
        cloze=cloze,
        cloze_items=cloze_items,
        forger=ModelForger(forger, device),
        seed=seed,
        folder=folder,
    )
    print_tables(results, output, json)


@app.command()
def generation(
    corpus: Corpus,
    model: Model = "tdvae",
    systems: Annotated[str, typer.Option(help="Each may change settings, as in both:plan_strength=0.5:beam=2.")] = (
        "sample,gold,lstm,paper-score,rerank,condition,both"
    ),
    judge: Annotated[str, typer.Option(help="A causal model that took no part.")] = "HuggingFaceTB/SmolLM2-135M",
    stories: Stories = 50,
    shortest: Shortest = 25,
    longest: Longest = 75,
    split: Split = None,
    split_seed: SplitSeed = None,
    seed: int = 0,
    format: Format = None,
    encoding: Encoding = "utf-8",
    folder: Folder = Path("runs/generation"),
    device: Device = "cpu",
    precision: Precision = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """Continue each story's prompt and first 20 sentences by 5, in several ways, and measure the text."""
    from tdvae_stories.evaluation import draw_stories, run_generation
    from tdvae_stories.evaluation.systems import standard_systems

    drawn = draw_stories(
        read_corpus(corpus, format, encoding, split, split_seed, model), stories, shortest, longest, seed
    )
    chosen = standard_systems(listed(systems), load_model(model, device, precision))
    print_tables(run_generation(drawn, chosen, judge=judge, seed=seed, folder=folder, device=device), output, json)


@app.command()
def memory(
    corpus: Corpus,
    model: Model = "tdvae",
    stories: Stories = 50,
    shortest: Shortest = 25,
    longest: Longest = 75,
    split: Split = None,
    split_seed: SplitSeed = None,
    seed: int = 0,
    format: Format = None,
    encoding: Encoding = "utf-8",
    device: Device = "cpu",
    precision: Precision = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """GPT-2's loss on a sentence, given its own vector, the predicted one, another sentence's, or none."""
    from tdvae_stories.evaluation import draw_stories
    from tdvae_stories.evaluation.conditioning import run_conditioning

    drawn = draw_stories(
        read_corpus(corpus, format, encoding, split, split_seed, model), stories, shortest, longest, seed
    )
    print_tables(run_conditioning(drawn, load_model(model, device, precision), seed), output, json)


@app.command()
def senteval(
    folder: Annotated[Path, typer.Argument(help="SentEval's data, with downstream/ or probing/ in it.")],
    model: Model = "tdvae",
    minilm: Annotated[bool, typer.Option("--minilm", help="Add a row for all-MiniLM-L6-v2.")] = False,
    seed: int = 0,
    device: Device = "cpu",
    precision: Precision = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """Linear probes on the model's sentence vectors, and on GPT-2's mean word embeddings."""
    from tdvae_stories.evaluation import controls, run_senteval
    from tdvae_stories.evaluation.results import Tables
    from tdvae_stories.text.sentences import as_sentences

    loaded = load_model(model, device, precision)
    others = {"Mean word embeddings": controls.mean_embeddings(loaded.backbone)}
    others |= {"all-MiniLM-L6-v2": controls.minilm_vectors(device)} if minilm else {}
    encoders = {name: lambda texts, encode=encode: encode(as_sentences(texts)) for name, encode in others.items()}
    results = run_senteval(folder, {"Sentence encoder": loaded.encode, **encoders}, seed)
    print_figures(results, 1, json)
    if output:
        table = {
            row: {f"SentEval/{task}": {"mean": value, "interval": None, "count": 1} for task, value in tasks.items()}
            for row, tasks in results.items()
        }
        Tables("", table, {}).save(output)


def row_names(scorers: str) -> list[str]:
    """The title of a `title=folder` may hold spaces."""
    return [name for part in scorers.split(",") for name in ([part.strip()] if "=" in part else part.split())]


def print_tables(tables: "Tables", output: Path | None, json: bool) -> None:
    if json:
        print_json(tables.to_dict())
    else:
        print(tables)
    if output:
        tables.save(output)
