"""From the five cumulative outputs to probabilities and a grade."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def grade_probabilities(logits: NDArray[Any]) -> NDArray[np.float64]:
    """Turn (..., 5) logits of "grade > k" into (..., 6) probabilities that sum to 1."""
    above = 0.5 + 0.5 * np.tanh(logits.astype(np.float64) / 2)
    # Nothing makes the outputs fall with k. Sorting mends a crossing without favouring either
    # end, so a high grade's output is never capped by a lower one's.
    above = -np.sort(-above, axis=-1)
    return -np.diff(above, axis=-1, prepend=1.0, append=0.0) + 0.0  # adding 0 turns -0.0 into 0.0


def most_likely_grade(probabilities: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return 0 if benign is likelier than cancer, and otherwise the likeliest grade group.

    The plain maximum could read "no carcinoma" beside a 70% probability of cancer.
    """
    return np.where(probabilities[..., 0] > 0.5, 0, 1 + probabilities[..., 1:].argmax(axis=-1))
