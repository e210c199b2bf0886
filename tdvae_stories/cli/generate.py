"""The `generate` command."""

from dataclasses import asdict, field, fields, make_dataclass
from typing import Annotated, Any

from typer import Option

from tdvae_stories.cli.options import ModelOptions, ResultOptions, Seed, StoryOptions, print_json
from tdvae_stories.generation.settings import Ranking, Search
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.report.terminal import plain

WritingOptions: Any = make_dataclass(
    "WritingOptions",
    [
        (
            it.name,
            Annotated[type(it.default) | None, Option(help=f"{kind.descriptions()[it.name]} [default: {it.default}]")],
            field(default=None),
        )
        for kind in (Search, Sampling, Ranking)
        for it in fields(kind)
    ],
)
"""A flag for each setting of `generate`."""


def generate(
    source: StoryOptions,
    model: ModelOptions,
    settings: WritingOptions,
    result: ResultOptions,
    sentences: Annotated[int, Option(help="How many to add.")] = 5,
    after: Annotated[str | None, Option(help="The file of the text that follows. They lead into it.")] = None,
    after_text: Annotated[str | None, Option(help="That text itself, in place of a file.")] = None,
    premise: Annotated[str | None, Option(help="What the story is about. STORY may then be left out.")] = None,
    flashback: Annotated[bool, Option("--flashback", help="Begin by going back to an earlier time.")] = False,
    preset: Annotated[
        str, Option(help="default, planner or paper. It gives the settings that are not passed.")
    ] = "default",
    writer: Annotated[str | None, Option(help="Another causal model to draw candidates from.")] = None,
    seed: Seed = None,
) -> None:
    """Continue a story, or fill a gap in one. Sentences are printed as they become final."""
    from tdvae_stories.generation.continuation import Continuation

    following = StoryOptions(after, after_text, source.encoding).read(may_be_empty=True).sentences
    opening = source.read(may_be_empty=bool(premise or following)).sentences
    request = {"after": following, "premise": premise, "flashback": flashback, "preset": preset, "writer": writer}
    written = Continuation(opening, [], following)
    for choice in model.load().stream(opening, sentences, seed=seed, **request | vars(settings)):
        written.choices.append(choice)
        if not result.json:
            print(plain(choice.text), flush=True)
    if result.json:
        print_json({"sentences": written.sentences, "text": written.text, "choices": asdict(written)["choices"]})
    result.write_page(written)
