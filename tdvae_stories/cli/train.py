"""The training commands, and `export`."""

import logging
import re
import warnings
from dataclasses import dataclass
from json import dumps
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tdvae_stories.cli.options import Json, Model, TrustPlannerCode, print_json
from tdvae_stories.storage.settings import read_layers

_OVERRIDE = re.compile(r"[\w.]+=")


@dataclass
class RunOptions:
    arguments: Annotated[
        list[str], Argument(metavar="DATA... [KEY=VALUE]...", help="Files or folders, and settings to change.")
    ]
    output: Annotated[Path, Option("--output", "-o", help="The run's folder. The model is saved in its model/.")]
    config: Annotated[str | None, Option(help="A YAML file of settings, or a shipped one such as paper/tdvae.")] = None
    resume: Annotated[bool, Option("--resume", help="Go on from the folder's checkpoint, if it has one.")] = False
    json: Json = False

    def train(self, kind: str, *stage: str) -> None:
        from tdvae_stories.training import run
        from tdvae_stories.training.config import load_config
        from tdvae_stories.training.kinds import KINDS

        overrides = [*stage, *filter(_OVERRIDE.match, self.arguments)]
        paths = [Path(argument) for argument in self.arguments if argument not in overrides]
        stored = self.output / "config.yaml"
        file = self.config or (stored if self.resume and stored.exists() else None)
        _quieten_lightning()
        schema, module, data = KINDS[kind]
        config = load_config(file, overrides) if kind == "planner" else schema.merged(read_layers(file, overrides))
        metrics = run.train(module, config, data(config, paths), self.output, self.resume)
        model = self.output / "model"
        if self.json and metrics is not None:  # only the first rank has them
            print_json({"model": str(model), "metrics": metrics})
        elif metrics:
            print(*(f"{name:29} {value:.4f}" for name, value in metrics.items()), f"Saved {model}", sep="\n")


def train(run: RunOptions) -> None:
    """Train a planner on any number of corpora."""
    run.train("planner")


def train_critic(run: RunOptions, model: Model = "tdvae") -> None:
    """Train a model's critic on clean stories, by planting faults in them."""
    run.train("planner", "critic.enabled=true", "training.parts=[critic]", f"training.start_from={dumps(model)}")


def train_flashback(run: RunOptions) -> None:
    """Train a flashback model on files that `storylines` wrote."""
    run.train("flashback")


def train_labeller(run: RunOptions) -> None:
    """Train a temporal labeller on files of labelled event pairs."""
    run.train("labeller")


def export(
    checkpoint: Path,
    folder: Path,
    half: Annotated[bool, Option("--half", help="Round the weights to 16 bits, for half the size.")] = False,
    trust_planner_code: TrustPlannerCode = False,
) -> None:
    """Turn a training checkpoint into a model folder."""
    from tdvae_stories.training import checkpoints

    checkpoints.export(checkpoint, folder, half, trust_planner_code)
    print(f"Saved {folder}")


def _quieten_lightning() -> None:
    """Drop its advertisements, and warnings about what this package does on purpose."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in (r"Found \d+ module\(s\) in eval mode", r".*LeafSpec"):
        warnings.filterwarnings("ignore", message)
