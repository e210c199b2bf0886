"""Options that several commands share."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from tdvae_stories.story_model import StoryModel
    from tdvae_stories.text import Story

Model = Annotated[
    str, typer.Option(help="A model folder, a Hub id, or a bundled one: tdvae, tdvae-small, lstm, transformer.")
]
Precision = Annotated[
    str | None, typer.Option(help="float32, bfloat16 or int8, on a CPU. By default, the model's own.")
]
Device = Annotated[str, typer.Option(help="Where to run, such as cpu or cuda.")]
Encoding = Annotated[str, typer.Option(help="The encoding of text files.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
TrustPlannerCode = Annotated[bool, typer.Option(help="Let the model import its author's own planner or encoder class.")]
Corpus = Annotated[Path, typer.Argument(help="A file or folder of stories.")]
Stories = Annotated[int, typer.Option(min=1, help="How many to draw.")]
Split = Annotated[str | None, typer.Option(help="Only the stories that training held out: validation or test.")]
Format = Annotated[str | None, typer.Option(help="The corpus's format, where its name does not tell.")]
Folder = Annotated[Path, typer.Option(help="Keeps what has been computed, to resume from and to reuse.")]


def read_corpus(
    corpus: Path, format: str | None, encoding: str, split: str | None, seed: int | None, model: str = ""
) -> "Iterable[Story]":
    from tdvae_stories.text import read_stories
    from tdvae_stories.text.splits import SPLITS, stories_in_split

    if split is not None and split not in SPLITS:
        raise ValueError(f"--split should be one of {', '.join(SPLITS)}, not {split!r}")
    stories = read_stories(corpus, format=format, encoding=encoding)
    if split is None:
        return stories
    return stories_in_split(stories, split, split_seed_of(model) if seed is None else seed)


def split_seed_of(model: str) -> int:
    """The seed that says which stories a model's training held out."""
    from tdvae_stories.models.stack_folder import FORMAT

    with FORMAT.opened(model, None) as (manifest, _):
        return manifest["provenance"]["split_seed"]


def load_model(source: str, device: str, precision: str | None, trust_planner_code: bool = False) -> "StoryModel":
    from tdvae_stories.story_model import StoryModel

    device = checked_device(device)
    return StoryModel.from_pretrained(source, precision=precision, trust_planner_code=trust_planner_code).to(device)


def checked_device(name: str) -> str:
    import torch

    try:
        torch.zeros(1, device=name).item()  # the meta device holds no values
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from error
    return name


def listed(names: str) -> list[str]:
    return names.replace(",", " ").split()


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_figures(figures: Mapping[str, Mapping[str, float | None]], digits: int, as_json: bool) -> None:
    from tdvae_stories.report.tables import figures_table

    print(json.dumps(figures, indent=2) if as_json else figures_table(figures, digits))
