"""The `plan` command."""

from typing import Annotated

from typer import Option

from tdvae_stories.cli.options import ModelOptions, ResultOptions, Seed, StoryOptions, WriterOptions, print_json
from tdvae_stories.report.terminal import plain


def plan(
    source: StoryOptions,
    model: ModelOptions,
    writer: WriterOptions,
    result: ResultOptions,
    futures: Annotated[int, Option("--futures", "-n", help="How many plans to sample.")] = 3,
    sentences: Annotated[int, Option(help="The length of each.")] = 3,
    toward: Annotated[str | None, Option(help="A later sentence that they all lead to.")] = None,
    seed: Seed = 0,
) -> None:
    """Sample some ways in which a story may go on, and write each out."""
    story = source.read()
    written = model.load().futures(story, futures, sentences, seed, toward=toward, writer=writer.load())
    if result.json:
        records = [{"sentences": it.sentences, "text": it.text, "plan": it.plan.tolist()} for it in written]
        print_json({"futures": records, "toward": toward})
    for number, future in [] if result.json else enumerate(written, 1):
        print(f"Future {number}", *(f"  {plain(sentence)}" for sentence in future.sentences), sep="\n")
    result.write_page(written)
