"""The `tdvae-stories` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
import warnings

import typer

from tdvae_stories.cli import benchmark, flashback, flashback_benchmark, study, train, use

app = typer.Typer(
    help="Continue stories, find the sentences that do not fit, write flashbacks, and train the models behind them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(use.generate)
app.command()(use.score)
app.command()(flashback.flashback)
app.command()(flashback.order)
app.command()(flashback.storylines)
app.command()(train.train)
app.command()(train.train_flashback)
app.command()(train.train_labeller)
app.command()(train.export)
benchmark.app.command()(flashback_benchmark.flashback)
benchmark.app.command()(flashback_benchmark.labeller)
benchmark.app.command()(flashback_benchmark.events)
app.add_typer(benchmark.app, name="benchmark")
app.add_typer(study.app, name="study")


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app()
    except (ValueError, OSError, FloatingPointError) as error:
        sys.exit(f"error: {' '.join(str(error).split())}")
