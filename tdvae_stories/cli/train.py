"""`train` and `export`."""

import logging
import re
import warnings
from pathlib import Path
from typing import Annotated

import typer

from tdvae_stories.cli.options import Json, print_json

_OVERRIDE = re.compile(r"[\w.]+=")


def train(
    arguments: Annotated[
        list[str],
        typer.Argument(metavar="CORPUS... [KEY=VALUE]...", help="Files or folders of stories, and settings to change."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder. The model is saved in its model/.")],
    config: Annotated[Path | None, typer.Option(help="A YAML file of settings.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the folder's checkpoint, if it has one.")
    ] = False,
    json: Json = False,
) -> None:
    """Train a model on any number of corpora."""
    from tdvae_stories.config import load_config
    from tdvae_stories.training import run

    overrides = [argument for argument in arguments if _OVERRIDE.match(argument)]
    corpora = [Path(argument) for argument in arguments if argument not in overrides]
    if config is None and resume and (output / "config.yaml").exists():
        config = output / "config.yaml"
    _quieten_lightning()
    metrics = run.train(load_config(config, overrides), corpora, output, resume)
    if metrics is None:  # not the first rank
        return
    if json:
        print_json({"model": str(output / "model"), "metrics": metrics})
    else:
        print(*(f"{name:24}{value:.4f}" for name, value in metrics.items()), f"Saved {output / 'model'}", sep="\n")


def export(
    checkpoint: Path,
    folder: Path,
    half: Annotated[bool, typer.Option("--half", help="Round the weights to 16 bits, for half the size.")] = False,
) -> None:
    """Turn a training checkpoint into a model folder."""
    from tdvae_stories.training import run

    run.export(checkpoint, folder, half)
    print(f"Saved {folder}")


def _quieten_lightning() -> None:
    """Drop its advertisements, and warnings about what this package does on purpose."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in (r"Found \d+ module\(s\) in eval mode", r".*LeafSpec"):
        warnings.filterwarnings("ignore", message)
