"""`calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from tdvae_stories.cli.options import (
    Corpus,
    Device,
    Encoding,
    Format,
    Split,
    Stories,
    TrustPlannerCode,
    load_model,
    read_corpus,
)

_SHORTEST, _LONGEST = 5, 150  # sentences


def calibrate(
    model: Annotated[str, typer.Argument(help="A model folder, a Hub id, or a bundled model.")],
    corpus: Corpus,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the calibrated model.")],
    ratings: Annotated[
        Path | None, typer.Option(help="Stories that people rated, to fit the critic's coherence.")
    ] = None,
    stories: Stories = 200,
    split: Split = "validation",
    format: Format = None,
    encoding: Encoding = "utf-8",
    device: Device = "cpu",
    trust_planner_code: TrustPlannerCode = False,
) -> None:
    """Measure misfit in ordinary stories, so that 2% of their sentences become findings."""
    from tdvae_stories.evaluation import draw_stories
    from tdvae_stories.models.stack_folder import FORMAT
    from tdvae_stories.text.formats.ratings import read_ratings
    from tdvae_stories.training.calibration import calibrate_critic, calibrate_planner, fit_coherence

    FORMAT.manifest.check(output / "config.json")
    rated, source = read_ratings(ratings) if ratings else {}, read_corpus(corpus, format, encoding, split, None, model)
    drawn = draw_stories(source, stories, _SHORTEST, _LONGEST, 0)
    loaded, sentences = load_model(model, device, None, trust_planner_code), [story.sentences for story in drawn]
    if rated:
        fit_coherence(loaded, list(rated.values()), sentences)
    calibrate_planner(loaded, sentences)
    calibrate_critic(loaded, drawn)
    loaded.save_pretrained(output)
    print(f"Saved {output}")
