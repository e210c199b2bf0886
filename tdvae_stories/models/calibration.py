"""How a misfit becomes a probability, and a probability a finding."""

from dataclasses import dataclass

from tdvae_stories.storage.settings import Settings

FAULT_RATE = 0.05
"""A probability is right for drafts in which this share of the sentences is faulty."""
FALSE_ALARM_RATE = 1 / 150
"""The share of clean sentences that are flagged. In a novel, that is one in some 2,000 words."""


@dataclass
class Calibration(Settings):
    slope: float = 1.0
    intercept: float = 0.0
    """A fault's log-odds are `slope * misfit + intercept`."""
    threshold: float = 0.5
    """The probability that `FALSE_ALARM_RATE` of clean sentences reach."""
    upper_quartile: float = 0.0
    """The upper quartile of clean sentences' misfit."""
