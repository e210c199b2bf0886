"""One story on the command line: its text, its file or folder, or standard input."""

import os
import re
import sys
from typing import Annotated

import typer

from tdvae_stories.text import Story, read_draft
from tdvae_stories.text.sentences import story_from

Source = Annotated[
    str, typer.Argument(metavar="STORY", help="The text itself, a file, a folder of chapters, or - for standard input.")
]
# A mistyped name must not be taken for a story: one word with no stop, a path, or a line that ends in a suffix.
_FILE_NAME = re.compile(r"[\w~-]+|\S*(?:\w\.\w+|[/\\]\S*)|[^\n!?\"]*\w\.(?:[a-z][a-z0-9_]{1,8}|[A-Z]{2,5})", re.ASCII)
_LONGEST_NAME = 4096


def read_story(source: str, encoding: str, may_be_empty: bool = False) -> Story:
    if source == "-":
        try:
            story = story_from(sys.stdin.buffer.read().decode(encoding))
        except (UnicodeError, LookupError):
            raise ValueError(f"standard input is not {encoding} text: pass its encoding with --encoding") from None
    elif names_a_file(source):
        return read_draft(source, encoding=encoding)
    else:
        story = story_from(source)
    if not (story.sentences or may_be_empty):
        raise ValueError("the story is empty: it holds no sentence")
    return story


def names_a_file(source: str) -> bool:
    """`Path.exists` would raise on a long text."""
    exists = os.path.exists(source)  # noqa: PTH110
    return source != "-" and len(source) < _LONGEST_NAME and (exists or bool(_FILE_NAME.fullmatch(source)))
