"""Progress goes to standard error, which leaves standard output to results."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

from tdvae_stories.report.terminal import plain

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str, show: bool = True) -> Iterable[Item]:
    """Iterate over `items` with a progress bar, which appears only if the work takes a while."""
    return tqdm(items, desc=plain(description), disable=not show, delay=2, mininterval=1, leave=False)
