"""Options that several commands share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from tdvae_stories.story_model import StoryModel

Model = Annotated[str, typer.Option(help="A model folder, a Hub id, or a bundled planner: tdvae, lstm, transformer.")]
Device = Annotated[str, typer.Option(help="Where to run, such as cpu or cuda.")]
Encoding = Annotated[str, typer.Option(help="The encoding of text files.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
TrustPlannerCode = Annotated[bool, typer.Option(help="Let the model import its author's own planner class.")]


def load_model(source: str, device: str, trust_planner_code: bool = False) -> "StoryModel":
    from tdvae_stories.story_model import StoryModel

    return StoryModel.from_pretrained(source, trust_planner_code=trust_planner_code).to(checked_device(device))


def checked_device(name: str) -> str:
    import torch

    try:
        torch.empty(0, device=name)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from error
    return name


@contextmanager
def needs_metrics_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ValueError(f"{error}: install this package with its `metrics` extra") from error


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
