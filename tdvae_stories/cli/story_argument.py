"""One story on the command line: its file or folder, standard input, or the text itself."""

import os
import sys
from typing import Annotated

import typer

from tdvae_stories.text import Story, read_draft
from tdvae_stories.text.sentences import story_from

Source = Annotated[
    str | None, typer.Argument(metavar="[STORY]", help="A file, a folder of chapters, or - for standard input.")
]
Text = Annotated[str | None, typer.Option(help="The story itself, in place of a file.")]


def read_story(source: str | None, text: str | None, encoding: str, may_be_empty: bool = False) -> Story:
    """Read the file `source`, or else split `text`. A name is never taken for a story, nor a story for a name."""
    if source is not None and text is not None:
        raise ValueError("give the story as a file or as text, not both")
    if source == "-":
        try:
            text = sys.stdin.buffer.read().decode(encoding)
        except (UnicodeError, LookupError):
            raise ValueError(f"standard input is not {encoding} text: pass its encoding with --encoding") from None
    elif source:  # an empty name would be the working directory
        if not os.path.exists(os.path.expanduser(source)):  # noqa: PTH110, PTH111  (`Path` raises on a long text)
            raise FileNotFoundError(f"no such file or folder: {source[:200]} (a story itself goes after --text)")
        return read_draft(source, encoding=encoding)
    story = story_from(text or "")
    if not (story.sentences or may_be_empty):
        raise ValueError("the story is empty: give a file, --text, or - for standard input")
    return story
