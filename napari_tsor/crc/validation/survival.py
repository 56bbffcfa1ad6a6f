"""The paper's Figures 6 and 7: Kaplan-Meier curves and the log-rank test, with hazard ratios."""

import warnings

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.results import Curve, Split
from napari_tsor.crc.types import Floats, Mask
from napari_tsor.stats import Estimate

EVENTS_PER_TERM = 3


def kaplan_meier(label: str, outcome: Outcome, horizon: float) -> Curve:
    """Return a group's curve up to the horizon, with Greenwood's band on the log-log scale."""
    shown = outcome.until(horizon)
    curve = stats.ecdf(_censored(shown)).sf
    with warnings.catch_warnings(action="ignore"):  # there is no band at 0 or 1
        band = curve.confidence_interval(method="log-log")
    free = curve.probabilities
    low, high = (
        np.where(np.isnan(edge.probabilities), free, edge.probabilities)
        for edge in (band.low, band.high)
    )
    lost = np.unique(shown.years[~shown.event & (shown.years < horizon)])
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, horizon)
    return Curve(
        label=label,
        steps=[(0, 1, 1, 1), *np.c_[curve.quantiles, free, low, high].tolist()],
        censored=np.c_[lost, curve.evaluate(lost)].tolist(),
        at_risk=[(tick, int(np.sum(outcome.years >= tick))) for tick in ticks if tick <= horizon],
    )


def split(
    name: str, labels: tuple[str, str], high: Mask, outcome: Outcome, horizon: float
) -> Split:
    """Return the curves of the low and the high group, their log-rank p and their hazard ratio."""
    groups = {labels[0]: ~high, labels[1]: high}
    curves = [kaplan_meier(label, outcome[g], horizon) for label, g in groups.items() if g.any()]
    shown = outcome.until(horizon)
    if len(curves) < 2 or not shown.event.any():
        return Split(name=name, curves=curves)
    with np.errstate(invalid="ignore", divide="ignore"):
        p = stats.logrank(_censored(shown[high]), _censored(shown[~high])).pvalue
    return Split(
        name=name,
        curves=curves,
        log_rank_p=None if np.isnan(p) else p,
        hazard_ratio=hazard_ratio(high, [], shown),
    )


def hazard_ratio(high: Mask, others: list[Floats], outcome: Outcome) -> Estimate | None:
    """Return the high group's hazard ratio, adjusted for the factors in `others`.

    Only patients with every factor known count. Return None if it cannot be estimated.
    """
    terms = np.column_stack([high, *others]).astype(float)
    complete = np.isfinite(terms).all(axis=1)
    terms, outcome, high = terms[complete], outcome[complete], high[complete]
    if not (outcome.event[high].any() and outcome.event[~high].any()):
        return None
    independent = [0]
    centred = terms - terms.mean(axis=0)
    for column in range(1, terms.shape[1]):
        if np.linalg.matrix_rank(centred[:, [*independent, column]]) > len(independent):
            independent.append(column)
    if outcome.event.sum() < EVENTS_PER_TERM * len(independent):
        return None
    terms = terms[:, independent]
    if len(independent) > 1:
        terms[:, 1:] = stats.zscore(terms[:, 1:])
    with warnings.catch_warnings(action="ignore"):  # a factor may have no event at one level
        try:
            fit = PHReg(outcome.years, terms, outcome.event.astype(int), ties="efron").fit()
        except np.linalg.LinAlgError:
            return None
        if not fit.bse[0] < 5:
            return None
    low, high_end = np.exp(fit.conf_int()[0])
    return Estimate(value=np.exp(fit.params[0]), low=low, high=high_end)


def _censored(outcome: Outcome) -> stats.CensoredData:
    return stats.CensoredData.right_censored(outcome.years, ~outcome.event)
