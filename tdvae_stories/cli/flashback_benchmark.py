"""The benchmarks of the flashback model, the temporal labeller and the event extractor."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tdvae_stories.cli.flashback import DecodingOptions, LabellerOptions, Model
from tdvae_stories.cli.options import CorpusOptions, Folder, Json, Stories, listed, print_figures


def flashback(
    corpus: CorpusOptions,
    labellers: LabellerOptions,
    decoding: DecodingOptions,
    released: Annotated[
        bool, Option("--released", help="CORPUS is the folder of Han et al.'s stories: measure those.")
    ] = False,
    model: Model = "flashback",
    orders: Annotated[
        str, Option(help="What to ask for: one flashback at a random place, none, or each reference's own order.")
    ] = "one,none",
    stories: Stories = 200,
    sentences: Annotated[int, Option(min=2, help="Only so many from each story's start.")] = 30,
    split: Annotated[str, Option(help="test, validation, train, or all.")] = "test",
    judge: Annotated[str, Option(help="Scores generation perplexity.")] = "openai-community/gpt2",
    seed: int = 0,
    folder: Folder = Path("runs/flashback"),
    json: Json = False,
) -> None:
    """Write a story for each opening or prompt, and measure its order and its text."""
    from tdvae_stories.evaluation import draw_stories
    from tdvae_stories.evaluation.flashback.stories import measure_release, run_flashback
    from tdvae_stories.evaluation.language_model import LanguageModel
    from tdvae_stories.storylines.model import FlashbackModel

    scorer = LanguageModel(judge, labellers.device)
    if released:
        figures = measure_release(corpus.corpus, scorer, stories)
    else:
        figures = run_flashback(
            draw_stories(corpus.read(None if split == "all" else split), stories, 2, 100_000, seed),
            FlashbackModel.from_pretrained(model).to(labellers.device),
            labellers.load(),
            scorer,
            orders=listed(orders),
            sentences=sentences,
            decoding=decoding.given,
            seed=seed,
            folder=folder,
        )
    measures = dict.fromkeys(name for row in figures.values() for name in row)
    turned = {name: {key: row.get(name) for key, row in figures.items()} for name in measures}
    print_figures(figures if json else turned, 4 if released else 2, json)


def labeller(
    files: Annotated[list[Path], Argument(help="Labelled pairs: MATRES, CaTeRS, or neighbouring sentences.")],
    labellers: LabellerOptions,
    json: Json = False,
) -> None:
    """Measure the temporal labeller against people's labels, beside trivial rules."""
    from tdvae_stories.evaluation.flashback.labeller import run_labeller

    print_figures(run_labeller(files, labellers.load()), 1, json)


def events(
    file: Annotated[Path, Argument(help="Sentences with PropBank frames, as JSON Lines.")], json: Json = False
) -> None:
    """Measure the event extractor's triggers and arguments against PropBank's."""
    from tdvae_stories.evaluation.flashback.events import run_events

    print_figures(run_events(file), 1, json)
