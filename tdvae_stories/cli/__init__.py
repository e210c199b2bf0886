"""The `tdvae-stories` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import sys
import warnings
from collections.abc import Callable

import typer

from tdvae_stories.cli import (
    benchmark,
    calibrate,
    flashback,
    flashback_benchmark,
    generate,
    plan,
    planning_benchmark,
    score,
    study,
    train,
)
from tdvae_stories.cli.groups import with_groups
from tdvae_stories.report.terminal import plain


def _commands(help: str, *commands: Callable[..., None]) -> typer.Typer:
    app = typer.Typer(
        help=help, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    for command in commands:
        app.command()(with_groups(command))
    return app


app = _commands(
    "Continue stories, find the sentences that do not fit, write flashbacks, and train the models behind them.",
    generate.generate,
    plan.plan,
    score.score,
    score.dismiss,
    flashback.flashback,
    flashback.order,
    flashback.storylines,
    train.train,
    train.train_critic,
    calibrate.calibrate,
    train.train_flashback,
    train.train_labeller,
    train.export,
)
_benchmarks = _commands(
    "Measure models against baselines.",
    benchmark.coherence,
    planning_benchmark.planning,
    benchmark.generation,
    benchmark.memory,
    benchmark.senteval,
    benchmark.findings,
    benchmark.books,
    benchmark.ratings,
    flashback_benchmark.flashback,
    flashback_benchmark.labeller,
    flashback_benchmark.events,
)
app.add_typer(_benchmarks, name="benchmark")
app.add_typer(_commands("Run a blinded study with people.", study.export, study.analyse), name="study")
_EXTRAS = {"openai": "server", "nltk": "metrics", "sklearn": "metrics", "statsmodels": "metrics"}


def main() -> None:
    """Run the command, and report any mistake of the user's as one line."""
    warnings.formatwarning = lambda message, *_, **__: _line("warning", message) + "\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # a pipe on Windows is cp1252
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
        print(message if type(error).__name__ == "NoArgsIsHelpError" else _line("error", message), file=sys.stderr)
        sys.exit(error.exit_code)
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get(str(error.name).partition(".")[0])) is None:
            raise
        sys.exit(f"error: {error}: install this package with its `{extra}` extra")
    except (ValueError, OSError, FloatingPointError) as error:
        sys.exit(_line("error", error))


def _line(label: str, message: object) -> str:
    return plain(f"{label}: {' '.join(str(message).split())}")
