"""The `--html` option."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tdvae_stories.cli.story_argument import names_a_file
from tdvae_stories.storage.atomic import write_file
from tdvae_stories.text.formats.folders import story_files

Html = Annotated[Path | None, typer.Option(help="Write a page to this file.")]


def check_page(page: Path | None, *sources: str | None) -> None:
    """`--html draft.txt` is an easy slip, and would cost the draft."""
    if page and page.exists():
        if any(
            page.samefile(file) for source in sources if source and names_a_file(source) for file in story_files(source)
        ):
            raise ValueError(f"--html would overwrite {page}, which is the input")
        if page.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"--html would overwrite {page}, which is not a page")


def write_page(page: Path, content: str) -> None:
    write_file(page, content)
    print(f"Wrote {page}", file=sys.stderr)
