"""The `calibrate` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tdvae_stories.cli.options import CorpusOptions, Device, ModelOptions, Split, Stories, TrustPlannerCode
from tdvae_stories.text.formats.ratings import read_ratings

_SHORTEST = 5  # sentences
_LONGEST = 150


def calibrate(
    model: Annotated[str, Argument(help="A model folder, a Hub id, or a bundled model.")],
    corpus: CorpusOptions,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the calibrated model.")],
    ratings: Annotated[Path | None, Option(help="Stories that people rated, to fit the critic's coherence.")] = None,
    threshold_on: Annotated[
        Path | None, Option(help="Edited prose to set the critic's threshold on, in place of CORPUS. It is read whole.")
    ] = None,
    stories: Stories = 200,
    split: Split = "validation",
    device: Device = "cpu",
    trust_planner_code: TrustPlannerCode = False,
) -> None:
    """Measure misfit in ordinary stories, so that one of their sentences in 150 becomes a finding."""
    from tdvae_stories.evaluation import draw_stories
    from tdvae_stories.models.stack_folder import FORMAT
    from tdvae_stories.text import read_stories
    from tdvae_stories.training.calibration import calibrate_critic, calibrate_planner, fit_coherence

    FORMAT.manifest.check(output / "config.json")
    rated = read_ratings(ratings) if ratings else {}
    edited = list(read_stories(threshold_on)) if threshold_on else []
    loaded = ModelOptions(model, device, None, trust_planner_code).load()
    if edited and loaded.critic is None:
        raise ValueError("--threshold-on sets a critic's threshold, and this model has no critic")
    drawn = draw_stories(corpus.read(split, loaded.config.provenance.split_seed), stories, _SHORTEST, _LONGEST, 0)
    sentences = [story.sentences for story in drawn]
    if rated:
        fit_coherence(loaded, list(rated.values()), sentences)
    calibrate_planner(loaded, sentences)
    calibrate_critic(loaded, edited or drawn)
    loaded.save_pretrained(output)
    print(f"Saved {output}")
