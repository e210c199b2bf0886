"""Take parts of a book, with their headings and scene breaks."""

from collections.abc import Sequence
from itertools import accumulate

from more_itertools import divide

from tdvae_stories.text.story import Story


def from_each_third(book: Story, words: int) -> Story:
    """Return about so many words from the middle of each third. Each part starts a scene. A short book stays whole."""
    kept: list[int] = []
    for third in map(list, divide(3, range(len(book.sentences)))):
        sizes = [len(book.sentences[index].split()) for index in third]
        margin = (sum(sizes) - words) / 2
        kept += [index for index, end in zip(third, accumulate(sizes), strict=True) if margin < end <= margin + words]
    starts = {*book.scene_starts, *(set(kept) - {index + 1 for index in kept})} - {0}
    return Story(
        [book.sentences[index] for index in kept],
        scene_starts=_places(kept, starts),
        headings=_places(kept, set(book.headings)),
    )


def _places(kept: Sequence[int], wanted: set[int]) -> list[int]:
    return [place for place, index in enumerate(kept) if index in wanted]
