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
    Split,
    Stories,
    checked_device,
    load_model,
    needs_metrics_extra,
    print_figures,
    print_json,
    read_corpus,
)

if TYPE_CHECKING:
    from tdvae_stories.evaluation.results import Results

app = typer.Typer(help="Measure models against baselines.", no_args_is_help=True, rich_markup_mode=None)

Shortest = Annotated[int, typer.Option(min=2, help="The fewest sentences in a story.")]
Longest = Annotated[int, typer.Option(min=2, help="The most sentences in a story.")]
SplitSeed = Annotated[int, typer.Option(help="The `data.split_seed` of that training.")]


@app.command()
def coherence(
    corpus: Corpus,
    cloze: Annotated[Path | None, typer.Option(help="Story Cloze's CSV, with answers.")] = None,
    cloze_items: Annotated[int | None, typer.Option(min=1, help="Only so many from its start.")] = None,
    model: Model = "tdvae",
    scorers: Annotated[str, typer.Option()] = "tdvae,tdvae-paper,lstm,transformer,lm,words,surface,random",
    tasks: Annotated[str, typer.Option()] = "swap,mutation,shuffle,next",
    forger: Annotated[str, typer.Option(help="Writes the mutation task's sentences.")] = "openai-community/gpt2",
    stories: Stories = 400,
    shortest: Shortest = 25,
    longest: Longest = 75,
    split: Split = None,
    split_seed: SplitSeed = 0,
    seed: int = 0,
    format: Format = None,
    encoding: Encoding = "utf-8",
    folder: Folder = Path("runs/coherence"),
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """Swap, mutation, block shuffle, next of 10, copy rate and Story Cloze."""
    from tdvae_stories.evaluation import draw_stories, run_coherence, standard_scorers
    from tdvae_stories.evaluation.forger import ModelForger

    source = read_corpus(corpus, format, encoding, split, split_seed)
    rows = standard_scorers(_names(scorers), model, checked_device(device))
    results = run_coherence(
        draw_stories(source, stories, shortest, longest, seed) if _names(tasks) else [],
        rows,
        tasks=_names(tasks),
        cloze=cloze,
        cloze_items=cloze_items,
        forger=ModelForger(forger, device),
        seed=seed,
        folder=folder,
    )
    _print(results, json)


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
    split_seed: SplitSeed = 0,
    seed: int = 0,
    format: Format = None,
    encoding: Encoding = "utf-8",
    folder: Folder = Path("runs/generation"),
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """Continue each story's prompt and first 20 sentences by 5, in several ways, and measure the text."""
    from tdvae_stories.evaluation import draw_stories, run_generation
    from tdvae_stories.evaluation.systems import standard_systems

    drawn = draw_stories(read_corpus(corpus, format, encoding, split, split_seed), stories, shortest, longest, seed)
    chosen = standard_systems(_names(systems), load_model(model, device))
    _print(run_generation(drawn, chosen, judge=judge, seed=seed, folder=folder, device=device), json)


@app.command()
def memory(
    corpus: Corpus,
    model: Model = "tdvae",
    stories: Stories = 50,
    shortest: Shortest = 25,
    longest: Longest = 75,
    split: Split = None,
    split_seed: SplitSeed = 0,
    seed: int = 0,
    format: Format = None,
    encoding: Encoding = "utf-8",
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """GPT-2's loss on a sentence, given its own vector, the predicted one, another sentence's, or none."""
    from tdvae_stories.evaluation import draw_stories
    from tdvae_stories.evaluation.conditioning import run_conditioning

    drawn = draw_stories(read_corpus(corpus, format, encoding, split, split_seed), stories, shortest, longest, seed)
    _print(run_conditioning(drawn, load_model(model, device), seed), json)


@app.command()
def senteval(
    folder: Annotated[Path, typer.Argument(help="SentEval's data, with downstream/ or probing/ in it.")],
    model: Model = "tdvae",
    seed: int = 0,
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """Linear probes on the model's sentence vectors, and on GPT-2's mean word embeddings."""
    from tdvae_stories.evaluation import run_senteval
    from tdvae_stories.evaluation.controls import WordEmbeddingScorer
    from tdvae_stories.text.sentences import as_sentences

    loaded = load_model(model, device)
    words = WordEmbeddingScorer(loaded.backbone)
    encoders = {
        "Sentence encoder": loaded.encode,
        "Mean word embeddings": lambda texts: words.embed(as_sentences(texts)),
    }
    with needs_metrics_extra():
        results = run_senteval(folder, encoders, seed)
    print_figures(results, 1, json)


def _names(listed: str) -> list[str]:
    return listed.replace(",", " ").split()


def _print(results: "Results", json: bool) -> None:
    if json:
        print_json(results.to_dict())
    else:
        print(results)
