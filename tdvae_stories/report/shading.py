"""Put a misfit beside those of ordinary stories, so that a sound story does not look alarming."""

import numpy as np

# Percentile: misfit, for the bundled TD-VAE on held-out Reddit stories, from `benchmarks/calibration.py`.
ORDINARY = {5.0: -3.3, 25.0: -1.2, 50.0: 0.1, 75.0: 1.6, 90.0: 3.0, 97.0: 4.6, 99.0: 5.8, 99.8: 7.6}
_UNSHADED_BELOW = 75.0
WORTH_A_LOOK = 90.0


def percentile(misfit: float) -> float:
    """The share of sentences in ordinary stories that fit better, in percent."""
    return float(np.interp(misfit, list(ORDINARY.values()), list(ORDINARY)))


def shade(misfit: float) -> float:
    """From 0 to 1. Squared, so that only what is rare stands out."""
    return float(np.interp(misfit, [ORDINARY[_UNSHADED_BELOW], max(ORDINARY.values())], [0, 1])) ** 2
