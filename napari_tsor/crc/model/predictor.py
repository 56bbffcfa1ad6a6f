"""A fitted model as plain arrays, which no upgrade of scikit-learn can change or break."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from napari_tsor.crc.types import Floats

Arrays = dict[str, Any]

_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class Predictor:
    """A rule that scores patients, and the arrays that it needs."""

    kind: str
    arrays: Arrays

    @classmethod
    def linear(cls, weights: Floats) -> Self:
        """Return a predictor whose score is a weighted sum of the features."""
        return cls("linear", {"weights": weights})

    @classmethod
    def of(cls, fitted: Any, x: Floats, y: Any) -> Self:
        """Take the arrays from a scikit-learn classifier that was fitted on `x` and `y`."""
        if hasattr(fitted, "coef_"):
            return cls.linear(fitted.coef_[0])
        if hasattr(fitted, "support_vectors_"):
            weights = {"weights": fitted.dual_coef_[0], "gamma": np.array([fitted.gamma])}
            return cls("radial", {"points": fitted.support_vectors_, **weights})
        if hasattr(fitted, "theta_"):
            return cls("bayes", {"means": fitted.theta_, "variances": fitted.var_})
        if hasattr(fitted, "n_neighbors"):
            rule = np.array([fitted.n_neighbors, fitted.p, fitted.weights == "distance"])
            return cls("neighbours", {"points": x, "events": y.astype(float), "rule": rule})
        trees = [tree.tree_ for tree in fitted.estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        nodes = {
            name: np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold")
        }
        values = np.concatenate([tree.value[:, 0] for tree in trees])
        return cls("forest", {"roots": roots, "shares": values[:, 1] / values.sum(axis=1), **nodes})

    def scores(self, x: Floats) -> Floats:
        """Return scores that order patients as the classifier's own do. Higher is worse."""
        parts = np.split(x, range(_ROWS_AT_ONCE, len(x), _ROWS_AT_ONCE))
        return np.concatenate([_RULES[self.kind](part, **self.arrays) for part in parts])


def _powers(x: Floats, points: Floats, p: int) -> Floats:
    """Return the Minkowski distance from each patient to each point, to the power `p`."""
    total = np.zeros((len(x), len(points)))
    for mine, theirs in zip(x.T, points.T, strict=True):
        total += np.abs(mine[:, None] - theirs) ** p
    return total


def _linear(x: Floats, weights: Floats) -> Floats:
    return x @ weights


def _radial(x: Floats, points: Floats, weights: Floats, gamma: Floats) -> Floats:
    return np.exp(-gamma * _powers(x, points, 2)) @ weights


def _bayes(x: Floats, means: Floats, variances: Floats) -> Floats:
    survivor, event = ((x[:, None] - means) ** 2 / variances).sum(axis=2).T
    return np.arcsinh((survivor - event) / 2)  # the raw odds run to absurd sizes


def _neighbours(x: Floats, points: Floats, events: Floats, rule: Any) -> Floats:
    k, p, by_distance = rule.tolist()
    powers = _powers(x, points, p)
    last = np.partition(powers, k - 1, axis=1)[:, [k - 1]]
    inside, tied = powers < last, powers == last
    weights = inside + tied * ((k - inside.sum(axis=1)) / tied.sum(axis=1))[:, None]
    if by_distance:
        weights /= np.maximum(powers ** (1 / p), 1e-100)
    return weights @ events / weights.sum(axis=1)


def _forest(x: Floats, roots: Any, shares: Floats, **nodes: Any) -> Floats:
    x = x.astype(np.float32)  # as scikit-learn compares them
    at = np.tile(roots, (len(x), 1))
    for _ in shares:  # no branch is longer than the forest has nodes
        branching = nodes["children_left"][at] >= 0
        if not branching.any():
            break
        values = np.take_along_axis(x, np.maximum(nodes["feature"][at], 0), axis=1)
        left = values <= nodes["threshold"][at]
        below = np.where(left, nodes["children_left"][at], nodes["children_right"][at])
        at = np.where(branching, roots + below, at)
    return shares[at].mean(axis=1)


_RULES: dict[str, Any] = {
    "linear": _linear,
    "radial": _radial,
    "bayes": _bayes,
    "neighbours": _neighbours,
    "forest": _forest,
}
