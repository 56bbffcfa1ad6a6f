"""The standard error of a score over overlapping folds. It is not in the paper."""

import numpy as np

from napari_tsor.crc.types import Floats


def corrected_error(differences: Floats, test_share: float) -> float:
    """Return Nadeau and Bengio's standard error of a mean over folds that share patients."""
    inflation = 1 / len(differences) + test_share / (1 - test_share)
    return float(np.sqrt(inflation * differences.var(ddof=1)))
