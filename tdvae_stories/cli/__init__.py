"""The `tdvae-stories` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
import warnings

import typer

from tdvae_stories.cli import benchmark, study, train, use

app = typer.Typer(
    help="Continue stories, find the sentences that do not fit, and train the planner behind both.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(use.generate)
app.command()(use.score)
app.command()(train.train)
app.command()(train.export)
app.add_typer(benchmark.app, name="benchmark")
app.add_typer(study.app, name="study")


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app()
    except (ValueError, OSError, FloatingPointError) as error:
        sys.exit(f"error: {' '.join(str(error).split())}")
