"""Findings: the sentences that are likely enough to be faulty that their author should look at them."""

import hashlib
from dataclasses import dataclass, field
from numbers import Real

import torch
from torch import Tensor

from tdvae_stories.lm.precision import checked_finite
from tdvae_stories.models.calibration import Calibration

_FEWEST_FOR_A_MEDIAN = 8  # sentences


@dataclass(frozen=True)
class Finding:
    index: int
    """The sentence's index, from 0."""
    span: tuple[int, int] = field(compare=False)
    """The sentence's start and end in the report's `text`."""
    kind: str
    """The kind of fault: one of the critic's `KINDS`, or "misfit" without a critic."""
    probability: float
    """The probability that the sentence is faulty, in a draft where one sentence in twenty is."""
    reason: str
    related: tuple[int, int] | None = field(default=None, compare=False)
    """The span of the other place: the passage that is repeated, or the name as it is usually spelt."""
    length: int = 1
    """The number of sentences that it covers, which is more than one only for a repeated passage."""
    id: str = field(default="", compare=False)
    """What to dismiss it by. It stays the same for as long as the sentence does."""


def finding_id(sentence: str) -> str:
    return hashlib.sha256(sentence.encode()).hexdigest()[:8]


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise ValueError(f"threshold should be a probability from 0 to 1, not {threshold!r}")


def likely_faults(misfit: Tensor, calibration: Calibration, threshold: float | None) -> dict[int, float]:
    """Return the probabilities that reach the threshold, by sentence index and with the highest first."""
    if len(checked_finite(misfit)) == 1:
        return {}  # it has nothing to fit
    if len(misfit) >= _FEWEST_FOR_A_MEDIAN:
        # In verse, or another language, every sentence is odd. Only what stands out from such a text is a fault.
        misfit = misfit - (misfit.median() - calibration.upper_quartile).clamp(min=0)
    ranked = torch.sigmoid(calibration.slope * misfit + calibration.intercept).sort(descending=True, stable=True)
    is_found = ranked.values >= (calibration.threshold if threshold is None else threshold)
    return dict(zip(ranked.indices[is_found].tolist(), ranked.values[is_found].tolist(), strict=True))
