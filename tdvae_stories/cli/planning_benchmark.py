"""The benchmark of planning."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tdvae_stories.cli.benchmark import SampleOptions, TableOptions
from tdvae_stories.cli.options import ModelOptions, Stories, listed, split_seed_of
from tdvae_stories.report.progress import track

if TYPE_CHECKING:
    from torch import Tensor

    from tdvae_stories.story_model import StoryModel


def planning(
    sample: SampleOptions,
    model: ModelOptions,
    table: TableOptions,
    others: Annotated[str, Option(help="More models over the same encoder, such as lstm,transformer.")] = "",
    fit_on: Annotated[
        Path | None, Option(help="A training corpus for the controls. By default, they are cross-fitted on CORPUS.")
    ] = None,
    fit_stories: Annotated[int, Option(min=2, help="How many of its stories.")] = 2000,
    stories: Stories = 400,
    decodings: Annotated[int, Option(min=0, help="How many sentences to decode, if the model has a memory.")] = 100,
    futures: Annotated[int, Option(min=0, help="How many stories to write two futures of.")] = 40,
) -> None:
    """Measure forecast skill, aimed plans, and how much of a sentence its vector gives back."""
    import torch

    from tdvae_stories.evaluation import controls, recovery
    from tdvae_stories.evaluation.planning import GIVEN, run_planning

    drawn = sample.draw(stories, model)
    loaded = model.load()
    planners = {model.model: loaded.planner}
    for name in listed(others):
        other = replace(model, model=name).load()
        if other.vectors_fingerprint() != loaded.vectors_fingerprint():
            raise ValueError(f"{name} has another encoder than {model.model}, so their plans cannot be compared")
        planners[name] = other.planner
    training = _training_stories(fit_on, fit_stories, model) if fit_on else []
    vectors, training_vectors = (_encoded(loaded, texts) for texts in ([story.sentences for story in drawn], training))
    results = run_planning(vectors, planners, training_vectors, sample.seed)
    if loaded.memory and (sources := recovery.draw_sources(drawn, decodings, sample.seed)):
        judge = controls.minilm_vectors(model.device)
        encoded = loaded.encode(sources)
        recovery.add_recovery(results, model.model, sources, loaded.decode(encoded, seed=sample.seed), judge)
        pool = [sentence for story in training for sentence in story]
        if pool:
            nearest = recovery.nearest_sentences(encoded, pool, torch.cat(training_vectors))
            recovery.add_recovery(results, "The nearest training sentence", sources, nearest, judge)
    if loaded.planner.can_sample:
        recovery.add_futures(
            results, model.model, loaded, [it.sentences[:GIVEN] for it in drawn[:futures]], sample.seed
        )
    table.show(results)


def _training_stories(corpus: Path, count: int, model: ModelOptions) -> list[list[str]]:
    from tdvae_stories.cli.options import CorpusOptions
    from tdvae_stories.evaluation import draw_stories

    stories = CorpusOptions(corpus).read("train", split_seed_of(model.model))
    return [story.sentences for story in draw_stories(stories, count, 6, 200, 0)]


def _encoded(model: "StoryModel", stories: list[list[str]]) -> list["Tensor"]:
    return [model.encode(story).float() for story in track(stories, "Encoding stories")]
