"""One Newton step of a penalised linear model, shared by logistic and Cox regression."""

import numpy as np

from napari_tsor.crc.search.fast.compiler import compiled
from napari_tsor.crc.types import Floats


@compiled
def newton_step(
    x: Floats, slope: Floats, curve: Floats, weights: Floats, l1: float, l2: float
) -> tuple[Floats, Floats, float]:
    """Return the change in the weights, that in the fitted values, and roughly the loss saved.

    `x` has a row for each feature. `slope` and `curve` are the loss's first two derivatives by
    each patient's fitted value. The step is found by coordinate descent.
    """
    features, n = len(x), len(slope)
    step, moved, pull, give = np.zeros(features), np.zeros(n), slope.copy(), np.zeros(features)
    gain = 0.0
    for sweep in range(200):
        sweep_gain = 0.0
        for feature in range(features):
            now, row = weights[feature] + step[feature], x[feature]
            if sweep and not now:  # the next Newton step gives it another chance
                continue
            force = l2 * now
            for i in range(n):
                force += row[i] * pull[i]
            if not now and abs(force) <= l1:
                continue
            if not sweep:
                total = l2 + 1e-12
                for i in range(n):
                    total += curve[i] * row[i] * row[i]
                give[feature] = 1 / total
            free = now - force * give[feature]
            shrunk = max(abs(free) - l1 * give[feature], 0.0)
            target = shrunk if free > 0 else -shrunk
            change = target - now
            step[feature] = target - weights[feature]
            sweep_gain += change * change / give[feature]
            for i in range(n):
                pull[i] += change * row[i] * curve[i]
        gain += sweep_gain
        if sweep_gain <= 3e-3 * gain:
            break
    for feature in range(features):
        change, row = step[feature], x[feature]
        if change:
            for i in range(n):
                moved[i] += change * row[i]
    return step, moved, gain
