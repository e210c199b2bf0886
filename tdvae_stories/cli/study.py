"""`study`: export stories for people to rank, and analyse what they said."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tdvae_stories.cli.options import Encoding, Json, needs_metrics_extra, print_json

app = typer.Typer(help="Run a blinded study with people.", no_args_is_help=True, rich_markup_mode=None)
Key = Annotated[Path, typer.Option(help="Says whose story is whose. Keep it from the raters.")]


@app.command()
def export(
    systems: Annotated[
        list[Path], typer.Argument(help="A corpus for each system, with its stories in the same order.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV for the raters.")],
    key: Key,
    orders: Annotated[Path | None, typer.Option(help="The requested time orders, a line each: after,before...")] = None,
    seed: int = 0,
    encoding: Encoding = "utf-8",
) -> None:
    """Write a blinded, shuffled CSV, and its key. A system is named after its file."""
    from tdvae_stories.study import export_study
    from tdvae_stories.text import read_stories
    from tdvae_stories.text.files import TextFile

    names = [path.name.partition(".")[0] for path in systems]
    stories = {
        name if names.count(name) == 1 else str(path): [
            " ".join(s.sentences) for s in read_stories(path, encoding=encoding)
        ]
        for name, path in zip(names, systems, strict=True)
    }
    lines = TextFile(orders, encoding).filled_lines() if orders else []
    export_study(stories, output, key, seed=seed, requested=[line.replace(",", " ").split() for _, line in lines])
    print(f"Wrote {output} and {key}")


@app.command()
def analyse(answers: Path, key: Key, encoding: Encoding = "utf-8", json: Json = False) -> None:
    """Report mean ranks, paired tests, agreement and more from the raters' CSV."""
    from tdvae_stories import study
    from tdvae_stories.report.tables import markdown_table

    with needs_metrics_extra():
        results = study.analyse(study.read_answers(answers, key, encoding))
    if json:
        print_json(results)
        return

    def table(records: list[dict[str, Any]]) -> str:
        def cell(value: Any) -> str:
            return f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value)

        return markdown_table([list(records[0]), *([cell(value) for value in row.values()] for row in records)]) + "\n"

    print(table([{"system": name, **values} for name, values in results["systems"].items()]))
    print(table(results["paired_tests"]))
    if regression := results["regression_of_interest"]:
        print(table([{"interest on": name, **values} for name, values in regression.items()]))
    alpha = results["krippendorff_alpha"]
    print("Krippendorff's alpha:", "needs several raters an item" if alpha is None else f"{alpha:.3f}")
