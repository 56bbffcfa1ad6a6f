"""Finding patients who have several rows that no column ties together.

Such rows would land on both sides of a split, and a model would be rewarded for recognising the
patient. Shared follow-up alone proves nothing, since honest cohorts have ties. The sign is that
rows which look alike share their follow-up far more often than their surroundings do.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from napari_tsor.crc.outcome import CENSORED, Outcome
from napari_tsor.crc.types import Floats, Ints, Mask

# A log likelihood ratio. Chance reaches it in about one table in 20,000.
_CONVINCING = 10.0
# A real predictor raises the odds that look-alikes tie a little, and repeats by far more.
_ODDS = np.array([[15.0], [200.0]])
_FEWEST_ROWS = 20
_STRONGEST = (3, 8)
_RING = (20, 50)
_CLOSEST = 3


def find_repeats(
    views: Sequence[Floats], outcome: Outcome, traits: Sequence[Ints], *, events_only: bool
) -> tuple[int, int] | None:
    """Return two rows that seem to be one patient, or None if the table shows no repeats.

    Each view is a set of measurements by row. `traits`, such as age, are the same in all of a
    patient's rows. With `events_only`, censored rows do not count: a hospital's patients can
    share both its staining and its closing date.
    """
    if len(outcome) < _FEWEST_ROWS:
        return None
    # A table that is sorted by outcome must not decide between equally near rows.
    order = np.random.default_rng(0).permutation(len(outcome))
    counted = (outcome.status != CENSORED)[order] if events_only else np.ones(len(order), bool)
    keys: list[Floats | Ints] = [outcome.years, outcome.status]
    # Counted from each specimen's date, one patient's times may differ by a little.
    groupings = [
        number_groups(keys)[order],
        number_groups([np.ceil(outcome.years), outcome.status])[order],
    ]
    if traits:
        groupings.append(number_groups([*keys, *traits])[order])
    pair = _all_multiples(groupings[0], counted)
    for x in views:
        ranks = centred_ranks(x[order])
        pair = pair or _alike_and_tied(ranks, groupings, counted)
        pair = pair or _alike_in_some_features(ranks, groupings, counted)
        pair = pair or _alike_in_runs(ranks, groupings[0], counted, np.argsort(order))
        pair = pair or _equal_and_tied(x[order], groupings[0], counted)
    if pair is None:
        return None
    first, second = sorted(order[list(pair)].tolist())
    return first, second


def may_have_repeats(ranks: Floats, groups: Ints) -> bool:
    """Return whether a row's nearest neighbours are in its group somewhat too often.

    This asks for far less evidence than `find_repeats`, since a false alarm refuses nothing.
    """
    reach = len(groups) // 5
    if reach <= _CLOSEST:
        return False
    around = np.argpartition(_distances(ranks), (_CLOSEST, reach), axis=1)[:, :reach]
    tied = groups[around] == groups[:, None]
    chance = np.maximum(tied[:, _CLOSEST:].mean(axis=1), _share_tied(groups))
    excess = tied[:, :_CLOSEST].sum() - _CLOSEST * chance.sum()
    # Two rows are often each other's neighbours, which doubles the variance.
    return bool(excess > np.sqrt(2 * _CLOSEST * np.sum(chance * (1 - chance))))


def number_groups(keys: Sequence[Floats | Ints | Mask]) -> Ints:
    """Return a number for each row, which is the same for rows that agree on every key."""
    return np.unique(np.array(keys, dtype=float).T, axis=0, return_inverse=True)[1].ravel()


def centred_ranks(x: Floats) -> Floats:
    """Return each column as centred ranks, with a missing value in the middle."""
    ranks = np.zeros(x.shape, np.float32)
    for column, values in enumerate(x.T):
        known = np.isfinite(values)
        _, where, counts = np.unique(values[known], return_inverse=True, return_counts=True)
        ranks[known, column] = (np.cumsum(counts) - counts / 2)[where] / max(known.sum(), 1) - 0.5
    return cast(Floats, ranks)  # single precision halves the table of distances


def _distances(ranks: Floats) -> Floats:
    """Return the squared distance between every two rows, and infinity from a row to itself."""
    lengths = np.sum(ranks**2, axis=1)
    distances: Floats = lengths[:, None] + lengths - 2 * ranks @ ranks.T
    np.fill_diagonal(distances, np.inf)
    return distances


def _evidence(tied: Mask, chance: Floats) -> float:
    """Return how strongly the first pairs, however many, tie more often than by `chance`."""
    gains = np.where(tied, np.log(_ODDS), 0) - np.log1p((_ODDS - 1) * chance)
    return float(np.cumsum(gains, axis=1).max(initial=0))


def _share_tied(groups: Ints) -> Floats:
    """Return, for each row, the share of the other rows that are in its group."""
    return (np.bincount(groups)[groups] - 1) / (len(groups) - 1)


def _alike_and_tied(
    ranks: Floats, groupings: Sequence[Ints], counted: Mask, margin: float = 0
) -> tuple[int, int] | None:
    """Test whether each row's nearest neighbour shares its follow-up too often."""
    rows, distances = np.arange(len(ranks)), _distances(ranks)
    nearest = distances.argmin(axis=1)
    reach = max(10, len(rows) // 5)
    # In a large table that is too wide to follow a strong signal, so a nearer ring counts too.
    ring = _RING if reach > _RING[1] else ()
    by_distance = np.argpartition(distances, (*ring, reach), axis=1)
    around = by_distance[:, :reach]
    # Each row is the far end of one pair at most, so that no coincidence counts twice.
    pairs = rows[counted & ((nearest[nearest] != rows) | (rows < nearest) | ~counted[nearest])]
    pairs = pairs[np.argsort(distances[pairs, nearest[pairs]], kind="stable")]
    pairs = pairs[np.sort(np.unique(nearest[pairs], return_index=True)[1])]
    for groups in groupings:
        tied = groups == groups[nearest]
        nearby = (np.sum(groups[around] == groups[:, None], axis=1) - tied) / (reach - 1)
        chance = np.maximum(nearby, _share_tied(groups))
        if ring:
            in_ring = groups[by_distance[:, slice(*ring)]] == groups[:, None]
            chance = np.maximum(chance, in_ring.mean(axis=1))
        if _evidence(tied[pairs], chance[pairs]) > _CONVINCING + margin:
            first = pairs[tied[pairs]][0]
            return int(first), int(nearest[first])
    return None


def _alike_in_some_features(
    ranks: Floats, groupings: Sequence[Ints], counted: Mask
) -> tuple[int, int] | None:
    """Repeat the test on the few features that tied rows agree on, which noise can drown.

    Half of the groups choose the features, and the other half are tested.
    """
    if ranks.shape[1] <= _STRONGEST[0]:
        return None
    groups = groupings[0]
    sizes = np.bincount(groups)
    sums = np.zeros((len(sizes), ranks.shape[1]))
    np.add.at(sums, groups, ranks)
    for half in (0, 1):
        choosing = np.arange(len(sizes)) % 2 == half
        between = np.sum(sums[choosing] ** 2 / sizes[choosing, None], axis=0)
        agreement = between / (np.sum(ranks[choosing[groups]] ** 2, axis=0) + 1e-9)
        tested = counted & ~choosing[groups]
        for count in _STRONGEST:
            strongest = ranks[:, np.argsort(-agreement)[:count]]
            if pair := _alike_and_tied(strongest, groupings, tested, margin=1):
                return pair
    return None


def _alike_in_runs(
    ranks: Floats, groups: Ints, counted: Mask, as_written: Ints
) -> tuple[int, int] | None:
    """Test whether successive rows look more alike when they share their follow-up.

    This finds repeats among few features, where a stranger is often the nearest neighbour.
    """
    first, second = as_written[:-1], as_written[1:]
    tied = groups[first] == groups[second]
    if np.sum(~tied) < 2 * (groups.max() + 1):  # the table is sorted by outcome
        return None
    # The share of the second row's group that lies nearer: a half on average, whatever the signal.
    lengths = np.sum(ranks**2, axis=1)
    distances = lengths - 2 * ranks[first] @ ranks.T
    pairs = np.arange(len(first))
    rivals = groups == groups[second, None]
    rivals[pairs, first] = False
    own = distances[pairs, second, None]
    closer = np.sum(rivals & (distances < own), axis=1)
    as_close = np.sum(rivals & (distances <= own), axis=1)
    nearer = (closer + as_close) / (2 * rivals.sum(axis=1))
    tested = tied & counted[first] & (rivals.sum(axis=1) > 1)
    others = ~tied & (rivals.sum(axis=1) > 1)
    # Rows of one batch, or sorted by a feature, are alike whether they tie or not.
    if not (tested.any() and others.any()) or nearer[others].mean() < 0.4:
        return None
    lead = nearer[others].mean() - nearer[tested].mean()
    if lead < max(0.15, 4.5 * np.sqrt((1 / tested.sum() + 1 / others.sum()) / 12)):
        return None
    place = np.flatnonzero(tested)[nearer[tested].argmin()]
    return int(first[place]), int(second[place])


def _equal_and_tied(x: Floats, groups: Ints, counted: Mask) -> tuple[int, int] | None:
    """Test whether a value that was measured once for each patient is copied down their rows."""
    share = _share_tied(groups)
    for values in x.T:
        order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
        first, second = order[:-1], order[1:]
        equal, tied = values[first] == values[second], groups[first] == groups[second]
        if not equal.any() or np.sum(~equal) < _FEWEST_ROWS:
            continue
        _, where, counts = np.unique(values[first], return_inverse=True, return_counts=True)
        pairs = equal & counted[first] & (counts[where] < len(values) / 10)
        reach = len(values) // 10
        around = np.flatnonzero(pairs)[:, None] + np.r_[-reach:0, 2 : reach + 2]
        neighbours = groups[order[np.clip(around, 0, len(order) - 1)]]
        nearby = np.mean(neighbours == groups[first[pairs], None], axis=1)
        chance = np.maximum(share[first[pairs]], nearby)
        if _evidence(tied[pairs], chance) > _CONVINCING + np.log(x.shape[1]):
            place = np.flatnonzero(pairs & tied)[0]
            return int(first[place]), int(second[place])
    return None


def _all_multiples(groups: Ints, counted: Mask) -> tuple[int, int] | None:
    """Test whether nearly every follow-up occurs two times, or three, or a multiple of that."""
    found, sizes = np.unique(groups[counted], return_counts=True)
    for rows in range(2, sizes.max(initial=0) + 1):
        fits = sizes % rows == 0
        # By chance, at most half of the sizes would fit.
        if np.sum(fits) * np.log(0.95 / 0.5) + np.sum(~fits) * np.log(0.05 / 0.5) > _CONVINCING:
            first, second = np.flatnonzero(groups == found[fits][0])[:2]
            return int(first), int(second)
    return None
