"""One story on the command line: its text, its file, or standard input."""

import os
import re
import sys
from itertools import islice
from typing import Annotated

import typer

from tdvae_stories.text import Story, read_stories
from tdvae_stories.text.sentences import story_from

Source = Annotated[str, typer.Argument(metavar="STORY", help="The text itself, a file, or - for standard input.")]
_FILE_NAME = re.compile(r"[^.!?\n]*\.(?:txt|md|csv|jsonl|gz)|\S*(?:\w\.\w+|/\S*)", re.IGNORECASE)


def read_story(source: str, encoding: str) -> Story:
    # A mistyped file name must not be taken for a one-word story. `Path.is_file` would raise on a long text.
    if source == "-":
        try:
            stories = [story_from(sys.stdin.buffer.read().decode(encoding))]
        except (UnicodeError, LookupError):
            raise ValueError(f"standard input is not {encoding} text: pass its encoding with --encoding") from None
    elif os.path.isfile(source) or _FILE_NAME.fullmatch(source):  # noqa: PTH113
        stories = list(islice(read_stories(source, encoding=encoding), 2))
    else:
        stories = [story_from(source)]
    if len(stories) > 1:
        raise ValueError(f"{source} holds more than one story; pass one, or use `read_stories` in Python")
    if not (stories and stories[0].sentences):
        raise ValueError("the story is empty: it holds no sentence")
    return stories[0]
