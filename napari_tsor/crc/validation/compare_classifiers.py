"""Whether classifiers differ across the same folds."""

from itertools import combinations

import numpy as np
from scipy import stats
from scipy.special import ndtr
from statsmodels.stats.multitest import multipletests

from napari_tsor.crc.results import Comparison, Pair
from napari_tsor.crc.search.corrected_error import corrected_error
from napari_tsor.crc.types import Floats


def compare(
    scores: dict[str, Floats], test_share: float, selected: bool, tuned: bool
) -> Comparison:
    table = np.array(list(scores.values()))
    kinds, folds = table.shape
    names = list(combinations(scores, 2))
    gaps = [scores[first] - scores[second] for first, second in names]
    means = np.mean(gaps, axis=1)
    errors = np.maximum([corrected_error(gap, test_share) for gap in gaps], 1e-12)
    corrected = multipletests(2 * stats.t.sf(np.abs(means) / errors, folds - 1), method="holm")[1]
    # The paper's tests, which take the folds for independent samples.
    error = max(np.sqrt(table.var(axis=1, ddof=1).mean() / folds), 1e-12)
    freedom = kinds * (folds - 1)
    tukey = _range_tail(np.abs(means) / error, kinds, freedom)
    pairs = zip(names, means, corrected, tukey, strict=True)
    return Comparison(
        selected_features=selected,
        tuned=tuned,
        folds=folds,
        scores={name: (values.mean(), values.std(ddof=1)) for name, values in scores.items()},
        anova_p=stats.f.sf(table.mean(axis=1).var(ddof=1) / error**2, kinds - 1, freedom),
        pairs=[
            Pair(first=first, second=second, difference=mean, corrected_p=p, tukey_p=tukey_p)
            for (first, second), mean, p, tukey_p in pairs
        ],
    )


def _range_tail(ranges: Floats, groups: int, freedom: int) -> Floats:
    """`scipy.stats.studentized_range.sf` on a fixed grid, since SciPy takes 30 ms a value."""
    spread = stats.chi(freedom, scale=freedom**-0.5)
    scales, lowest = np.linspace(spread.ppf(1e-12), spread.isf(1e-12), 200), np.linspace(-9, 9, 150)
    between = ndtr(lowest + np.outer(ranges, scales)[..., None]) - ndtr(lowest)
    within = np.trapezoid(groups * stats.norm.pdf(lowest) * between ** (groups - 1), lowest)
    return np.clip(1 - np.average(within, axis=1, weights=spread.pdf(scales)), 0, 1)
