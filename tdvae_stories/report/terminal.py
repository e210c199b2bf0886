"""Results as lines of text."""

import re
from collections.abc import Sequence


def finding_line(place: tuple[str, int, int], kind: str, reason: str) -> str:
    """Format a finding like a compiler's message, so that an editor can jump to its place."""
    return plain("{}:{}:{}: ".format(*place) + f"{kind}: {reason}")


def misfit_lines(sentences: Sequence[str], misfit: Sequence[float]) -> list[str]:
    return [
        "misfit  sentence",
        *(plain(f"{value:6.2f}  {text}") for text, value in zip(sentences, misfit, strict=True)),
    ]


def plain(text: str) -> str:
    """Escape control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)
