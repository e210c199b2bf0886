"""The `--html` option."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tdvae_stories.report.terminal import plain
from tdvae_stories.storage.outputs import PAGE

Html = Annotated[Path | None, typer.Option(help="Write a page to this file.")]


def check_page(page: Path | None) -> None:
    if page:
        PAGE.check(page)


def write_page(page: Path, content: str) -> None:
    PAGE.write(page, content)
    print(plain(f"Wrote {page}"), file=sys.stderr)
