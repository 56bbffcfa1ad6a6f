"""Finding new values that seem to be in another unit than the training values."""

import numpy as np

from napari_tsor.crc.model.risk_model import RiskModel
from napari_tsor.crc.table import missing_codes
from napari_tsor.crc.types import Floats, Mask

_FEW, _MANY = 4, 10


def too_small(model: RiskModel, x: Floats) -> Mask:
    """Mark values far nearer to zero than any in training.

    `RiskModel.far_out` misses them: an area in mm² for µm² lies only just below the range.
    """
    low, size = model.seen[0], _typical_size(model)
    # The nearer a feature comes to zero in training, the further below that a real value may lie.
    below_lowest = low * np.clip(np.sqrt(np.abs(low) / size), 0.1, 0.5)
    floor = np.select([low > 0, low == 0], [below_lowest, size / 300], size / 10_000)
    # A count of zero is real where counts come close to it.
    is_real_zero = (x == 0) & (low <= np.maximum(size / 4, 1))
    is_impossible = (x < 0) & (low >= 0) & (low <= size / 2)
    return ((np.abs(x) < floor) & ~is_real_zero) | is_impossible


def shifted_columns(model: RiskModel, x: Floats) -> Mask:
    """Mark the features whose values, over all new patients, are of another size than in training.

    In such a column even a value inside the training range cannot be trusted.
    """
    shifted = np.zeros(x.shape[1], bool)
    outside, sizes = model.far_out(x) | too_small(model, x), _typical_size(model)
    scaled = model.scaling.apply(x)
    for column, median in enumerate(model.scaling.median):
        values = x[:, column]
        is_known = np.isfinite(values)
        known = values[is_known]
        filled = np.abs(known[known != 0])
        if len(filled) >= 2 and filled.max() < sizes[column] / 50:
            shifted[column] = True
        elif len(known) >= _FEW:
            sides = (values < median, values > median)
            most_outside = max(np.sum(outside[:, column] & side) for side in sides)
            mostly_outside = most_outside > len(known) / 2
            limit = sizes[column] / (5 if len(filled) >= _MANY else 20)
            shrunk = len(filled) >= _FEW and np.quantile(filled, 0.75) < limit
            vanished = len(known) >= _MANY and median > 0 and not len(filled)
            # The middle has moved by a large factor, and further than so few patients explain.
            moved = (
                model.seen[0, column] >= 0
                and not median / 4 <= np.median(known) <= median * 4
                and abs(scaled[is_known, column].mean()) > max(0.7, 4 / np.sqrt(len(known)))
            )
            shifted[column] = mostly_outside or shrunk or vanished or moved
    return shifted


def learned_a_code(model: RiskModel) -> Mask:
    """Mark the features whose training range ends at a code for "missing", such as -999."""
    (low, high), median = model.seen, model.scaling.median
    ends_low = np.isin(low, missing_codes.CODES) & (low < 0) & ((low <= -99) | (median > 10))
    return ends_low | (np.isin(high, missing_codes.CODES) & (high >= 999) & (high > 3 * median))


def _typical_size(model: RiskModel) -> Floats:
    """Return, for each feature, a low estimate of the size of its values other than zero."""
    (low, high), median, knee = model.seen, model.scaling.median, model.scaling.knee
    around_zero = np.minimum(-low, high) / 4
    mostly_zero = np.where(knee > 0, knee, (high - low) / 100)
    size = np.maximum(np.abs(median), around_zero)
    return np.maximum(np.where(size > 0, size, mostly_zero), np.finfo(float).tiny)
