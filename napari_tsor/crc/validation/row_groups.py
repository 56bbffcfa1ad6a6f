"""Groups of rows that may be one patient, and so have to be held out together.

A patient's rows share their outcome. Keeping every set of rows with one outcome in one fold
therefore keeps each patient there, however little the rows resemble each other. A set that is too
large for a fold, such as everyone who was alive on the closing date, is divided by likeness.
"""

from collections.abc import Sequence

import numpy as np
from scipy.cluster import hierarchy

from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.table import repeated_patients
from napari_tsor.crc.types import Floats, Ints, Mask

_ROWS_IN_CLUSTER = 6
"""The average size of the parts of a divided set. Few patients have more cores or fields."""


def group_rows(
    x: Floats, outcome: Outcome, tested: Mask, horizons: Sequence[float], largest_share: float
) -> Ints:
    """Return each row's group, numbered in the order of the table.

    No group holds more than `largest_share` of the events or of the survivors at any horizon, so
    that both are left to learn from. No group mixes rows that are `tested` with others.
    """
    groups = repeated_patients.number_groups([outcome.years, outcome.status, tested])
    limits = _size_limits(outcome, tested, horizons, largest_share)
    too_large = np.bincount(groups)[groups] > limits
    parts = np.zeros(len(groups), int)
    if too_large.any():
        ranks = repeated_patients.centred_ranks(x)
        # Holding out look-alikes together lowers an honest AUROC, so it needs some cause.
        may_repeat = repeated_patients.may_have_repeats(ranks, groups)
        for group in np.unique(groups[too_large]):
            rows = groups == group
            if may_repeat:
                parts[rows] = _cluster(ranks[rows], limits[rows][0])
            else:
                parts[rows] = np.arange(rows.sum())
    groups = repeated_patients.number_groups([groups, parts])
    first_rows = np.unique(groups, return_index=True)[1]
    return np.argsort(np.argsort(first_rows))[groups]


def _size_limits(outcome: Outcome, tested: Mask, horizons: Sequence[float], share: float) -> Floats:
    """Return, for each row, the most rows that its group may have."""
    limits = np.full(len(outcome), share * len(outcome) / 2)
    for horizon in horizons:
        events = outcome.event_by(horizon)
        survivors = outcome.known_at(horizon) & ~events
        for rows in (events, survivors, events & tested, survivors & tested):
            limits[rows] = np.minimum(limits[rows], share * rows.sum())
    return np.maximum(limits, 1)


def _cluster(ranks: Floats, limit: float) -> Ints:
    """Return each row's cluster of look-alikes, none of which has more than `limit` rows."""
    tree = hierarchy.linkage(ranks, "ward")
    for count in range(max(2, len(ranks) // _ROWS_IN_CLUSTER), len(ranks)):
        clusters: Ints = hierarchy.fcluster(tree, count, "maxclust")
        if np.bincount(clusters).max() <= limit:
            return clusters
    return np.arange(len(ranks))
