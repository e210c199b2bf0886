"""The `generate` command."""

import sys
from dataclasses import asdict, field, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from tdvae_stories.cli.options import ModelOptions, ResultOptions, Seed, StoryOptions, WriterOptions, print_json
from tdvae_stories.generation.settings import Ranking, Search
from tdvae_stories.lm.sampling import Sampling
from tdvae_stories.report.terminal import plain
from tdvae_stories.text.formats.files import TextFile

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
    writer: WriterOptions,
    sentences: Annotated[int, Option(help="How many to add.")] = 5,
    after: Annotated[str | None, Option(help="The file of the text that follows. They lead into it.")] = None,
    after_text: Annotated[str | None, Option(help="That text itself, in place of a file.")] = None,
    premise: Annotated[str | None, Option(help="What the story is about. STORY may then be left out.")] = None,
    outline: Annotated[Path | None, Option(help="A file of what must happen, with one beat a line.")] = None,
    flashback: Annotated[bool, Option("--flashback", help="Begin by going back to an earlier time.")] = False,
    preset: Annotated[
        str, Option(help="default, planner or paper. It gives the settings that are not passed.")
    ] = "default",
    seed: Seed = None,
) -> None:
    """Continue a story, or fill a gap in one. Sentences are printed as they become final."""
    from tdvae_stories.generation.continuation import Continuation
    from tdvae_stories.generation.outline import as_beats

    beats = as_beats([*TextFile(outline, source.encoding).lines(), ""]) if outline else []
    following = StoryOptions(after, after_text, source.encoding).read(may_be_empty=True)
    opening = source.read(may_be_empty=bool(premise or beats or following.sentences))
    request = {"after": following, "premise": premise, "outline": beats, "flashback": flashback, "preset": preset}
    written = Continuation(opening.sentences, [], following.sentences, beats)
    for choice in model.load().stream(opening, sentences, seed=seed, writer=writer.load(), **request | vars(settings)):
        written.choices.append(choice)
        if not result.json:
            print(plain(choice.text), flush=True)
    if result.json:
        records = {"choices": list(map(asdict, written.choices)), "beats": list(map(asdict, written.beats))}
        print_json({"sentences": written.sentences, "text": written.text, **records})
    for beat in [] if result.json else written.beats:
        print(
            plain(f"{'Missed' if beat.index is None else f'Sentence {beat.index + 1}'}: {beat.text}"), file=sys.stderr
        )
    result.write_page(written)
