"""The options that several commands share. Each imports what it needs when it is used, so that `--help` is quick."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic_core import to_json
from typer import Argument, Option

from tdvae_stories.report.terminal import plain
from tdvae_stories.storage.outputs import PAGE
from tdvae_stories.text import Story, read_draft, read_stories
from tdvae_stories.text.sentences import story_from
from tdvae_stories.text.splits import SPLITS, stories_in_split

if TYPE_CHECKING:
    from tdvae_stories.story_model import StoryModel


def _checked_device(name: str) -> str:
    if name != "cpu":
        import torch

        try:
            torch.zeros(1, device=name).item()  # the meta device holds no values
        except (RuntimeError, AssertionError, ImportError) as error:
            raise ValueError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from error
    return name


Model = Annotated[
    str, Option(help="A model folder, a Hub id, or a bundled one: tdvae, tdvae-small, lstm, transformer.")
]
Device = Annotated[str, Option(help="Where to run, such as cpu or cuda.", callback=_checked_device)]
Encoding = Annotated[str, Option(help="The encoding of text files.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
TrustPlannerCode = Annotated[bool, Option(help="Let the model import its author's own classes.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same text.")]
Stories = Annotated[int, Option(min=1, help="How many to draw.")]
Split = Annotated[str | None, Option(help="Only the stories that training held out: validation or test.")]
Folder = Annotated[Path, Option(help="Keeps what has been computed, to resume from and to reuse.")]


@dataclass
class ModelOptions:
    model: Model = "tdvae"
    device: Device = "cpu"
    precision: Annotated[
        str | None, Option(help="float32, bfloat16 or int8, on a CPU. By default, the model's own.")
    ] = None
    trust_planner_code: TrustPlannerCode = False
    base_model: Annotated[str | None, Option(help="Where the model's language model is, if it has moved.")] = None

    @property
    def loading(self) -> dict[str, Any]:
        return {
            "precision": self.precision,
            "trust_planner_code": self.trust_planner_code,
            "base_model": self.base_model,
        }

    def load(self) -> "StoryModel":
        from tdvae_stories.story_model import StoryModel

        return StoryModel.from_pretrained(self.model, **self.loading).to(self.device)


@dataclass
class WriterOptions:
    writer: Annotated[
        str | None,
        Option(help="Another writer: a causal model, a server such as http://localhost:8080/v1, or module:Class."),
    ] = None
    writer_model: Annotated[str | None, Option(help="The model's name on that server, if it has several.")] = None
    api_key_variable: Annotated[str | None, Option(help="The environment variable that holds that server's key.")] = (
        None
    )

    def load(self) -> Any:
        from tdvae_stories.generation.writers.base import Writer
        from tdvae_stories.generation.writers.choose import is_server
        from tdvae_stories.generation.writers.server import ServerWriter
        from tdvae_stories.models.kinds import class_of

        if self.api_key_variable and not os.environ.get(self.api_key_variable):
            raise ValueError("--api-key-variable takes the name of an environment variable, and that one is not set")
        if is_server(self.writer):
            return ServerWriter(str(self.writer), self.writer_model, os.environ.get(self.api_key_variable or ""))
        if self.writer_model or self.api_key_variable:
            raise ValueError("--writer-model and --api-key-variable need a server's address as --writer")
        if self.writer and re.fullmatch(r"[\w.]{2,}:\w+", self.writer):
            return class_of("--writer", self.writer, {}, Writer)()
        return self.writer


@dataclass
class StoryOptions:
    story: Annotated[str | None, Argument(help="A file, a folder of chapters, or - for standard input.")] = None
    text: Annotated[str | None, Option(help="The story itself, in place of a file.")] = None
    encoding: Encoding = "utf-8"

    def read(self, may_be_empty: bool = False) -> Story:
        """Read the file, or else split the text. A name is never taken for a story, nor a story for a name."""
        text = self.text
        if self.story is not None and text is not None:
            raise ValueError("give the story as a file or as text, not both")
        if self.story == "-":
            try:
                text = sys.stdin.buffer.read().decode(self.encoding)
            except (UnicodeError, LookupError):
                raise ValueError(f"standard input is not {self.encoding} text: see --encoding") from None
        elif self.story:  # an empty name would be the working directory
            if not os.path.exists(os.path.expanduser(self.story)):  # noqa: PTH110, PTH111  (`Path` raises on a long text)
                raise FileNotFoundError(
                    f"no such file or folder: {self.story[:200]} (a story itself goes after --text)"
                )
            return read_draft(self.story, encoding=self.encoding)
        story = story_from(text or "")
        if not (story.sentences or may_be_empty):
            raise ValueError("the story is empty: give a file, --text, or - for standard input")
        return story


@dataclass
class CorpusOptions:
    corpus: Annotated[Path, Argument(help="A file or folder of stories.")]
    format: Annotated[str | None, Option(help="The corpus's format, where its name does not tell.")] = None
    encoding: Encoding = "utf-8"

    def read(self, split: str | None = None, split_seed: int = 0) -> Iterable[Story]:
        if split not in (None, *SPLITS):
            raise ValueError(f"--split should be one of {', '.join(SPLITS)}, not {split!r}")
        stories = read_stories(self.corpus, format=self.format, encoding=self.encoding)
        return stories_in_split(stories, split, split_seed) if split else stories


@dataclass
class ResultOptions:
    html: Annotated[Path | None, Option(help="Write a page to this file.")] = None
    json: Json = False

    def __post_init__(self) -> None:
        if self.html:
            PAGE.check(self.html)

    def write_page(self, result: Any) -> None:
        if self.html:
            PAGE.write(self.html, result.to_html())
            print(plain(f"Wrote {self.html}"), file=sys.stderr)


def split_seed_of(model: str) -> int:
    """Return the seed that says which stories a model's training held out."""
    from tdvae_stories.models.stack_folder import FORMAT

    with FORMAT.opened(model) as (manifest, _):
        return manifest["provenance"]["split_seed"]


def listed(names: str) -> list[str]:
    return names.replace(",", " ").split()


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_figures(figures: Mapping[str, Mapping[str, float | None]], digits: int, as_json: bool) -> None:
    from tdvae_stories.report.tables import figures_table

    print(to_json(figures, indent=2, inf_nan_mode="null").decode() if as_json else figures_table(figures, digits))
