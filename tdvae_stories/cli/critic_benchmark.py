"""`benchmark findings` and `benchmark ratings`."""

from pathlib import Path
from typing import Annotated

import typer

from tdvae_stories.cli.benchmark import Longest, Output, Scorers, Shortest, print_tables, row_names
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
    read_corpus,
)


def findings(
    corpus: Corpus,
    written: Annotated[bool, typer.Option("--written", help="The file's stories have faults, and list them.")] = False,
    kinds: Annotated[
        str, typer.Option(help="The faults to plant. With none, only false alarms are counted.")
    ] = "name,gender,tense,viewpoint,repeat,intruder,contradiction",
    model: Model = "tdvae",
    scorers: Scorers = "critic,critic-blind,tdvae,loss,length,random",
    stories: Stories = 200,
    shortest: Shortest = 25,
    longest: Longest = 75,
    split: Split = None,
    seed: int = 0,
    format: Format = None,
    encoding: Encoding = "utf-8",
    folder: Folder = Path("runs/findings"),
    device: Device = "cpu",
    precision: Precision = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """The share of faults that `score` flags, by kind, and of clean sentences."""
    from tdvae_stories.evaluation import draw_stories, standard_scorers
    from tdvae_stories.evaluation.findings import planted_cases, run_findings, written_cases

    if written:
        cases = list(written_cases(corpus))
    else:
        drawn = draw_stories(
            read_corpus(corpus, format, encoding, split, None, model), stories, shortest, longest, seed
        )
        cases = list(planted_cases(drawn, listed(kinds), seed))
    rows = standard_scorers(row_names(scorers), model, checked_device(device), precision=precision)
    print_tables(run_findings(cases, rows, folder), output, json)


def ratings(
    rated: Annotated[Path, typer.Argument(help="A JSON Lines file of rated stories, or a folder of such sets.")],
    model: Model = "tdvae",
    scorers: Scorers = "critic,critic-blind,tdvae,loss,length,position",
    folder: Folder = Path("runs/ratings"),
    device: Device = "cpu",
    precision: Precision = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """How well `coherence` agrees with people's ratings, and `misfit` with their flags."""
    from tdvae_stories.evaluation import standard_scorers
    from tdvae_stories.evaluation.ratings import run_ratings
    from tdvae_stories.text.formats.ratings import read_ratings

    sets = read_ratings(rated)
    rows = standard_scorers(row_names(scorers), model, checked_device(device), precision=precision)
    print_tables(run_ratings(sets, rows, folder), output, json)
