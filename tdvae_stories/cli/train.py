"""The training commands, and `export`."""

import logging
import re
import warnings
from json import dumps
from pathlib import Path
from typing import Annotated, Any

import typer

from tdvae_stories.cli.options import Json, Model, TrustPlannerCode, print_json

_OVERRIDE = re.compile(r"[\w.]+=")
Arguments = Annotated[
    list[str], typer.Argument(metavar="DATA... [KEY=VALUE]...", help="Files or folders, and settings to change.")
]
Output = Annotated[Path, typer.Option("--output", "-o", help="The run's folder. The model is saved in its model/.")]
Config = Annotated[Path | None, typer.Option(help="A YAML file of settings.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the folder's checkpoint, if it has one.")]


def train(
    arguments: Arguments, output: Output, config: Config = None, resume: Resume = False, json: Json = False
) -> None:
    """Train a planner on any number of corpora."""
    _train("planner", arguments, output, config, resume, json)


def train_critic(
    arguments: Arguments,
    output: Output,
    model: Model = "tdvae",
    config: Config = None,
    resume: Resume = False,
    json: Json = False,
) -> None:
    """Train a model's critic on clean stories, by planting faults in them."""
    stage = ["critic.enabled=true", "training.parts=[critic]", f"training.start_from={dumps(model)}"]
    _train("planner", [*stage, *arguments], output, config, resume, json)


def train_flashback(
    arguments: Arguments, output: Output, config: Config = None, resume: Resume = False, json: Json = False
) -> None:
    """Train a flashback model on files that `storylines` wrote."""
    _train("flashback", arguments, output, config, resume, json)


def train_labeller(
    arguments: Arguments, output: Output, config: Config = None, resume: Resume = False, json: Json = False
) -> None:
    """Train a temporal labeller on files of labelled event pairs."""
    _train("labeller", arguments, output, config, resume, json)


def export(
    checkpoint: Path,
    folder: Path,
    half: Annotated[bool, typer.Option("--half", help="Round the weights to 16 bits, for half the size.")] = False,
    trust_planner_code: TrustPlannerCode = False,
) -> None:
    """Turn a training checkpoint into a model folder."""
    from tdvae_stories.training import checkpoints

    checkpoints.export(checkpoint, folder, lambda kind: _classes(kind)[:2], half, trust_planner_code)
    print(f"Saved {folder}")


def _train(kind: str, arguments: list[str], output: Path, file: Path | None, resume: bool, json: bool) -> None:
    from tdvae_stories.storage.settings import load_settings
    from tdvae_stories.training import run
    from tdvae_stories.training.config import load_config

    overrides = [argument for argument in arguments if _OVERRIDE.match(argument)]
    paths = [Path(argument) for argument in arguments if argument not in overrides]
    if file is None and resume and (output / "config.yaml").exists():
        file = output / "config.yaml"
    _quieten_lightning()
    schema, module, data = _classes(kind)
    config = load_config(file, overrides) if kind == "planner" else load_settings(schema, file, overrides)
    metrics = run.train(module, config, data(config, paths), output, resume)
    if metrics is None:  # not the first rank
        return
    if json:
        print_json({"model": str(output / "model"), "metrics": metrics})
    elif metrics:
        print(*(f"{name:24}{value:.4f}" for name, value in metrics.items()), f"Saved {output / 'model'}", sep="\n")


def _classes(kind: str) -> tuple[type[Any], type[Any], type[Any]]:
    """The settings, the Lightning module and the data module. A planner's run does not import the others."""
    if kind == "planner":
        from tdvae_stories import StoryDataModule, StoryModule
        from tdvae_stories.training import config

        return config.Config, StoryModule, StoryDataModule
    from tdvae_stories.flashback import FlashbackDataModule, FlashbackModule
    from tdvae_stories.training.flashback.config import FlashbackConfig, LabellerRunConfig
    from tdvae_stories.training.flashback.labeller import LabellerDataModule, LabellerModule

    return {
        "flashback": (FlashbackConfig, FlashbackModule, FlashbackDataModule),
        "labeller": (LabellerRunConfig, LabellerModule, LabellerDataModule),
    }[kind]


def _quieten_lightning() -> None:
    """Drop its advertisements, and warnings about what this package does on purpose."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in (r"Found \d+ module\(s\) in eval mode", r".*LeafSpec"):
        warnings.filterwarnings("ignore", message)
