"""The `tdvae-stories` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import sys
import warnings

import typer

from tdvae_stories.cli import (
    benchmark,
    calibrate,
    critic_benchmark,
    flashback,
    flashback_benchmark,
    generate,
    score,
    study,
    train,
)
from tdvae_stories.report.terminal import plain

app = typer.Typer(
    help="Continue stories, find the sentences that do not fit, write flashbacks, and train the models behind them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(generate.generate)
app.command()(score.score)
app.command()(flashback.flashback)
app.command()(flashback.order)
app.command()(flashback.storylines)
app.command()(train.train)
app.command()(train.train_critic)
app.command()(calibrate.calibrate)
app.command()(train.train_flashback)
app.command()(train.train_labeller)
app.command()(train.export)
benchmark.app.command()(critic_benchmark.findings)
benchmark.app.command()(critic_benchmark.ratings)
benchmark.app.command()(flashback_benchmark.flashback)
benchmark.app.command()(flashback_benchmark.labeller)
benchmark.app.command()(flashback_benchmark.events)
app.add_typer(benchmark.app, name="benchmark")
app.add_typer(study.app, name="study")

_EXTRAS = {"lemminflect": "critic", "nltk": "metrics", "sklearn": "metrics", "statsmodels": "metrics"}


def main() -> None:
    """Every mistake of a user's ends here, as one line."""
    warnings.formatwarning = lambda message, *_, **__: _line("warning", message) + "\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # a pipe on Windows is cp1252
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        if type(error).__name__ == "NoArgsIsHelpError":
            print(error.format_message(), file=sys.stderr)
        else:
            print(_line("error", error.format_message()), file=sys.stderr)
        sys.exit(error.exit_code)
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get(str(error.name).partition(".")[0])) is None:
            raise
        sys.exit(f"error: {error}: install this package with its `{extra}` extra")
    except (ValueError, OSError, FloatingPointError) as error:
        sys.exit(_line("error", error))


def _line(label: str, message: object) -> str:
    return plain(f"{label}: {' '.join(str(message).split())}")
