"""The paper's Tables 1 and 3 and Figures 1 and 4: ANOVA and Tukey's test between classifiers.

The corrected test beside them, which allows for overlapping folds, is not in the paper.
"""

from itertools import combinations

import numpy as np
from scipy import stats
from statsmodels.stats.multitest import multipletests

from napari_tsor.crc.results import Comparison, Pair
from napari_tsor.crc.search.corrected_error import corrected_error
from napari_tsor.crc.types import Floats


def compare(
    scores: dict[str, Floats], test_share: float, selected: bool, tuned: bool
) -> Comparison:
    """Test whether the classifiers differ, given the AUROC of each on the same folds."""
    table = np.array(list(scores.values()))
    kinds, folds = table.shape
    names = list(combinations(scores, 2))
    gaps = [scores[first] - scores[second] for first, second in names]
    means = np.mean(gaps, axis=1)
    errors = np.maximum([corrected_error(gap, test_share) for gap in gaps], 1e-12)
    unadjusted = 2 * stats.t.sf(np.abs(means) / errors, folds - 1)
    corrected = multipletests(unadjusted, method="holm")[1]
    # The paper's tests, which take the folds for independent samples.
    error = max(np.sqrt(table.var(axis=1, ddof=1).mean() / folds), 1e-12)
    freedom = kinds * (folds - 1)
    tukey = stats.studentized_range.sf(np.abs(means) / error, kinds, freedom)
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
