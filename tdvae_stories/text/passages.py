"""Cut a text into passages whose edges depend only on the sentences near them, so that an edit moves few."""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise


def passages(sentences: Sequence[str], sizes: Sequence[int], reach: int, most: int) -> list[slice]:
    """Return passages of about twice `reach` in size, and at most `most` unless they are one sentence.

    A sentence starts one if its hash is the highest within `reach` on both sides, as in content-defined chunking.
    """
    hashes = [zlib.crc32(sentence.encode()) for sentence in sentences]
    starts = list(accumulate(sizes, initial=0))

    def is_peak(at: int) -> bool:
        near = range(bisect_left(starts, starts[at] - reach), min(len(sizes), bisect_right(starts, starts[at] + reach)))
        return reach <= starts[at] <= starts[-1] - reach and all(hashes[it] < hashes[at] for it in near if it != at)

    def cut(start: int, end: int) -> Iterator[slice]:
        if starts[end] - starts[start] <= most or end - start == 1:
            yield slice(start, end)
            return
        margin = max(1, (end - start) // 4)
        middle = max(range(start + margin, end - margin + 1), key=hashes.__getitem__)
        yield from cut(start, middle)
        yield from cut(middle, end)

    peaks = filter(is_peak, range(1, len(sizes))) if starts[-1] > most else []
    return [part for edges in pairwise([0, *peaks, len(sizes)]) for part in cut(*edges)] if sizes else []
