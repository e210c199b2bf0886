"""The `study` commands, which export stories for people to rank, and analyse their answers."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tdvae_stories.cli.options import Encoding, Json, listed, print_json

Key = Annotated[Path, Option(help="Says whose story is whose. Keep it from the raters.")]


def export(
    systems: Annotated[list[Path], Argument(help="A corpus for each system, with its stories in the same order.")],
    output: Annotated[Path, Option("--output", "-o", help="The CSV for the raters.")],
    key: Key,
    orders: Annotated[Path | None, Option(help="The requested time orders, a line each: after,before...")] = None,
    questions: Annotated[
        str, Option(help="Of rank, coherence_rank, fluency_rank, mark, coherence and order.")
    ] = "rank,coherence,order",
    contexts: Annotated[Path | None, Option(help="A corpus of what the stories continue, in the same order.")] = None,
    seed: int = 0,
    encoding: Encoding = "utf-8",
) -> None:
    """Write a blinded, shuffled CSV, and its key. A system is named after its file."""
    from tdvae_stories.study import export_study
    from tdvae_stories.text.formats.files import TextFile

    names = [path.name.partition(".")[0] for path in systems]
    export_study(
        {
            name if names.count(name) == 1 else str(path): _texts(path, encoding)
            for name, path in zip(names, systems, strict=True)
        },
        output,
        key,
        seed=seed,
        requested=[listed(line) for _, line in TextFile(orders, encoding).filled_lines()] if orders else None,
        questions=listed(questions),
        contexts=_texts(contexts, encoding) if contexts else None,
    )
    print(f"Wrote {output} and {key}")


def _texts(corpus: Path, encoding: str) -> list[str]:
    """Read the corpus's texts. An empty story is an error, since leaving it out would pair later ones wrongly."""
    from tdvae_stories.text.formats.readers import stories_by_file

    texts = []
    for file, stories in stories_by_file(corpus, encoding=encoding):
        for line, story in stories:
            if not story.sentences:
                raise ValueError(f"{file}{f', line {line}' if line else ''}: the story is empty")
            texts.append(" ".join(story.sentences))
    return texts


def analyse(answers: Path, key: Key, encoding: Encoding = "utf-8", json: Json = False) -> None:
    """Report mean ranks and marks, paired tests, agreement and more from the raters' CSV."""
    from tdvae_stories.report.tables import markdown_table
    from tdvae_stories.study import analyse, read_answers
    from tdvae_stories.study.export import QUESTIONS

    results = analyse(read_answers(answers, key, encoding))
    if json:
        print_json(results)
        return

    def table(records: list[dict[str, Any]]) -> str:
        def cell(value: Any) -> str:
            return f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value)

        return markdown_table([list(records[0]), *([cell(value) for value in row.values()] for row in records)]) + "\n"

    others = {question: results[question] for question in QUESTIONS if question in results}
    for question, part in (({"system": results} if results["paired_tests"] else {}) | others).items():
        print(table([{question: name, **values} for name, values in part["systems"].items()]))
        print(table(part["paired_tests"]))
        alpha = part["krippendorff_alpha"]
        print("Krippendorff's alpha:", "needs several raters an item\n" if alpha is None else f"{alpha:.3f}\n")
    if regression := results["regression_of_interest"]:
        print(table([{"interest on": name, **values} for name, values in regression.items()]))
