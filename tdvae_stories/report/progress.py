"""Progress goes to standard error, which leaves standard output to results."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

from tdvae_stories.report.terminal import plain

Item = TypeVar("Item")
ProgressCallback = Callable[[int, int], object]
"""It is told how much work is done, and of how much. An exception from it cancels the work."""


def track(items: Iterable[Item], description: str, show: bool = True) -> Iterable[Item]:
    """Iterate over `items` with a progress bar, which appears only if the work takes a while."""
    return tqdm(items, desc=plain(description), disable=not show, delay=2, mininterval=1, leave=False)


class Meter:
    """Counts work, and tells a callback how much of the `total` is done."""

    def __init__(self, callback: ProgressCallback | None, total: int) -> None:
        self._callback = callback
        self._total = total
        self._done = 0.0

    def add(self, work: float) -> None:
        self._done += work
        if self._callback:
            self._callback(min(int(self._done), self._total - 1), self._total)

    def finish(self) -> None:
        if self._callback:
            self._callback(self._total, self._total)


@contextmanager
def progress_bar(description: str) -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar with the time left."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"
    with tqdm(total=1, desc=description, delay=2, mininterval=1, leave=False, smoothing=0.05, bar_format=layout) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show
