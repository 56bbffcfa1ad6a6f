"""The standard error of a score over overlapping folds."""

import numpy as np

from napari_tsor.crc.types import Floats


def corrected_error(differences: Floats, test_share: float) -> float:
    """Nadeau and Bengio's standard error of a mean over folds, which share training patients."""
    inflation = 1 / len(differences) + test_share / (1 - test_share)
    return float(np.sqrt(inflation * differences.var(ddof=1)))
