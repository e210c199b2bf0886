"""`benchmark flashback`, `benchmark labeller` and `benchmark events`."""

from pathlib import Path
from typing import Annotated

import typer

from tdvae_stories.cli.flashback import Beam, Labellers, Temperature, Writer, decoding, load_labeller
from tdvae_stories.cli.options import (
    Device,
    Encoding,
    Folder,
    Format,
    Json,
    Stories,
    checked_device,
    print_figures,
    read_corpus,
)


def flashback(
    corpus: Annotated[Path, typer.Argument(help="Stories; or, with --released, the folder of Han et al.'s files.")],
    released: Annotated[bool, typer.Option("--released", help="Measure the stories that Han et al. released.")] = False,
    model: Writer = "flashback",
    labellers: Labellers = None,
    orders: Annotated[
        str, typer.Option(help="What to ask for: one flashback at a random place, none, or each reference's own order.")
    ] = "one,none",
    stories: Stories = 200,
    sentences: Annotated[int, typer.Option(min=2, help="Only so many from each story's start.")] = 30,
    split: Annotated[str, typer.Option(help="test, validation, train, or all.")] = "test",
    beam: Beam = None,
    storyline_temperature: Temperature = None,
    story_temperature: Temperature = None,
    judge: Annotated[str, typer.Option(help="Scores generation perplexity.")] = "openai-community/gpt2",
    seed: int = 0,
    format: Format = None,
    encoding: Encoding = "utf-8",
    folder: Folder = Path("runs/flashback"),
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """Write a story for each opening or prompt, and measure its order and its text."""
    from tdvae_stories.evaluation import draw_stories
    from tdvae_stories.evaluation.flashback.stories import measure_release, run_flashback
    from tdvae_stories.evaluation.language_model import LanguageModel
    from tdvae_stories.flashback import FlashbackModel

    scorer = LanguageModel(judge, checked_device(device))
    if released:
        figures = measure_release(corpus, scorer, stories)
    else:
        source = read_corpus(corpus, format, encoding, None if split == "all" else split, 0)
        figures = run_flashback(
            draw_stories(source, stories, 2, 100_000, seed),
            FlashbackModel.from_pretrained(model).to(device),
            load_labeller(labellers, device),
            scorer,
            orders=orders.replace(",", " ").split(),
            sentences=sentences,
            decoding=decoding(beam, storyline_temperature, story_temperature),
            seed=seed,
            folder=folder,
        )
    measures = dict.fromkeys(name for row in figures.values() for name in row)
    turned = {name: {key: row.get(name) for key, row in figures.items()} for name in measures}
    print_figures(figures if json else turned, 4 if released else 2, json)


def labeller(
    files: Annotated[list[Path], typer.Argument(help="Labelled pairs: MATRES, CaTeRS, or neighbouring sentences.")],
    labellers: Labellers = None,
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """The temporal labeller against people's labels, beside trivial rules."""
    from tdvae_stories.evaluation.flashback.labeller import run_labeller

    print_figures(run_labeller(files, load_labeller(labellers, device)), 1, json)


def events(
    file: Annotated[Path, typer.Argument(help="Sentences with PropBank frames, as JSON Lines.")], json: Json = False
) -> None:
    """The event extractor's triggers and arguments against PropBank's."""
    from tdvae_stories.evaluation.flashback.events import run_events

    print_figures(run_events(file), 1, json)
