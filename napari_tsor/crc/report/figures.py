"""Draws the paper's Figures 2, 3, 5, 6 and 7 for a fit, alike in the panel and in files.

The charts of calibration, of the classifiers' scores and of one patient are not in the paper.
Every chart names its endpoint.
"""

import textwrap
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from napari_tsor.crc import wording
from napari_tsor.crc.model.patient_risk import Risk
from napari_tsor.crc.results import Calibration, HorizonMetrics, Metrics, Search, Split
from napari_tsor.crc.types import Floats
from napari_tsor.reports.figures import COLOURS, Draw

LOW, HIGH, GREY = COLOURS[0], COLOURS[1], COLOURS[-1]
_MOST_BARS = 14


@dataclass(frozen=True)
class Chart:
    """A figure that is ready to be drawn, with its name and caption."""

    name: str
    caption: str
    draw: Draw


def charts(metrics: Metrics, horizon: HorizonMetrics) -> list[Chart]:
    """Return a horizon's charts. There are none if it had too few patients to be judged."""
    if not (horizon.model and horizon.search):
        return []
    subject = _subject(metrics, horizon)
    found = [("ROC curves", "Held-out patients. Dots mark the cut-offs.", partial(_roc, horizon))]
    for split in horizon.splits:
        name = f"Kaplan-Meier: {split.name if split.name[0].islower() else split.name.lower()}"
        caption = "Bands are 95% intervals; ticks are censored patients."
        if metrics.competing_events:
            caption += " Competing events count as censored here."
        found.append((name, caption, partial(_survival, split, horizon.years)))
    if horizon.calibration:
        caption = "Held-out patients, grouped by risk. On the diagonal, risks are right as stated."
        found.append(("Calibration", caption, partial(_calibration, horizon.calibration)))
    caption = "A star marks the features of the final model."
    if horizon.status != "signal":
        caption = "There is no reliable signal, so these may all have been picked by chance."
    found.append(("Feature frequencies", caption, partial(_frequencies, horizon.search)))
    caption = "Mean and SD over inner folds. These scores chose the model; they do not test it.\n"
    caption += "\n".join(map(wording.comparison_tests, horizon.search.comparisons[-2:]))
    found.append(("Classifier comparison", caption, partial(_classifiers, horizon.search)))
    return [Chart(name, caption, partial(_titled, subject, draw)) for name, caption, draw in found]


def draw_patient(risk: Risk, cohort: Floats, subject: str, figure: Figure) -> None:
    """Draw where a patient lies among the cohort's risks, and which features put them there."""
    parts: Any = figure.subfigures(2, height_ratios=[2, 1 + 0.5 * len(risk.drivers)])
    axes = parts[0].subplots()
    axes.hist(cohort, np.linspace(0, 1, 26), color=GREY)
    axes.axvline(risk.cutoff, color=GREY, linestyle=":", label="Cut-off")
    axes.axvline(
        risk.risk, color=HIGH if risk.group == "high" else LOW, linewidth=3, label="Patient"
    )
    axes.set(xlim=(0, 1), yticks=[], ylabel="Cohort", xlabel=_wrapped(f"Risk of {subject}", 55))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.9), ncols=2, fontsize="small", borderpad=0)
    if risk.drivers:
        axes = parts[1].subplots()
        effects = [100 * driver.effect for driver in risk.drivers]
        labels = [
            f"{_short(d.feature)}\n{d.value:.4g}, typically {d.typical:.4g}" for d in risk.drivers
        ]
        axes.barh(range(len(effects)), effects, color=[HIGH if e > 0 else LOW for e in effects])
        axes.set_yticks(range(len(effects)), labels, fontsize="small")
        axes.axvline(0, color=GREY, linewidth=1)
        axes.invert_yaxis()
        axes.set_xlabel("Points of risk added")


def _subject(metrics: Metrics, horizon: HorizonMetrics) -> str:
    """Return the title of a horizon's figures, such as "Death from CRC within 5 years"."""
    endpoint = metrics.endpoint[0].upper() + metrics.endpoint[1:]
    subject = f"{endpoint} within {wording.years(horizon.years)}"
    if metrics.stage_ii_only:
        subject += ", stage II"
    if metrics.simulated:
        subject += " (SIMULATED)"
    return subject


def _titled(subject: str, draw: Draw, figure: Figure) -> None:
    figure.suptitle(_wrapped(subject, 50), fontsize="medium")
    draw(figure)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=3)


def _short(name: str, width: int = 28) -> str:
    """Return the name, with its middle left out if it is too long."""
    return name if len(name) <= width else f"{name[: width // 2]}…{name[1 - width // 2 :]}"


def _unit_square(figure: Figure, xlabel: str, ylabel: str) -> Any:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), xlabel=xlabel, ylabel=ylabel)
    return axes


def _roc(horizon: HorizonMetrics, figure: Figure) -> None:
    axes = _unit_square(figure, "1 - specificity", "Sensitivity")
    for own, colour in zip(
        (horizon.model, *horizon.comparators), (HIGH, LOW, *COLOURS[2:]), strict=False
    ):
        assert own
        width = 2 if own is horizon.model else 1.2
        axes.plot(
            *np.transpose(own.roc), color=colour, linewidth=width, label=f"{own.name} {own.auroc}"
        )
        if own.sensitivity and own.specificity and own.specificity.value is not None:
            axes.plot(
                1 - own.specificity.value, own.sensitivity.value, "o", color=colour, markersize=4
            )
    axes.legend(
        loc="lower right", title="AUROC (95% CI)", fontsize="small", handlelength=1, borderaxespad=0
    )


def _survival(split: Split, years: float, figure: Figure) -> None:
    axes, table = figure.subplots(2, sharex=True, height_ratios=[8, len(split.curves)])
    for row, (curve, colour) in enumerate(zip(split.curves, (LOW, HIGH), strict=False)):
        time, free, low, high = np.transpose(curve.steps)
        axes.step(time, free, where="post", color=colour, label=curve.label)
        axes.fill_between(time, low, high, step="post", color=colour, alpha=0.22, linewidth=0)
        axes.plot(*np.reshape(curve.censored, (-1, 2)).T, "|", color=colour, markersize=6)
        table.plot(-0.07 * years, row, "s", color=colour, markersize=5, clip_on=False)
        for tick, count in curve.at_risk:
            table.text(tick, row, count, ha="center", va="center")
    ticks = [tick for tick, _ in split.curves[0].at_risk]
    axes.set(xlim=(-0.01 * years, 1.02 * years), ylim=(0, 1.02), xticks=ticks, xlabel="Years")
    axes.set_ylabel("Free of the event")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(labelbottom=True)
    tests = []
    if split.log_rank_p is not None:
        permuted = " by permutation" if split.by_permutation else ""
        tests.append(f"Log-rank {wording.p_value(split.log_rank_p)}{permuted}")
        tests.append(f"Hazard ratio {split.hazard_ratio or 'cannot be estimated'}")
    axes.set_title("\n".join(tests), fontsize="small")
    axes.legend(loc="lower left", handlelength=1)
    table.set_title("Number at risk", loc="left", fontsize="small", pad=2)
    table.set_ylim(len(split.curves) - 0.5, -0.5)
    table.axis("off")


def _calibration(calibration: Calibration, figure: Figure) -> None:
    axes = _unit_square(figure, "Predicted risk", "Observed risk")
    for predicted, observed in calibration.groups:
        axes.plot([predicted] * 2, [observed.low, observed.high], color=HIGH, linewidth=1)
        axes.plot(predicted, observed.value, "o", color=HIGH)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    without = calibration.brier_without_features
    axes.set_title(
        f"Brier score {calibration.brier:.3f}; {without:.3f} without features", fontsize="small"
    )


def _frequencies(search: Search, figure: Figure) -> None:
    axes, names = figure.subplots(), list(search.frequencies)[:_MOST_BARS]
    forward, backward = np.transpose([search.frequencies[name] for name in names])
    axes.barh(range(len(names)), forward, label="Forward")
    axes.barh(range(len(names)), backward, left=forward, label="Backward")
    labels = [f"* {_short(name)}" if name in search.features else _short(name) for name in names]
    axes.set_yticks(range(len(names)), labels, fontsize="small")
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(xlim=(0, search.runs), xlabel=f"Runs that kept it, of {search.runs}")
    figure.legend(loc="outside lower center", ncols=2, fontsize="small")


def _classifiers(search: Search, figure: Figure) -> None:
    axes, names = figure.subplots(), list(search.comparisons[-1].scores)
    for number, comparison in enumerate(search.comparisons):
        shift = 0.18 * (number - (len(search.comparisons) - 1) / 2)
        places = [names.index(name) + shift for name in comparison.scores]
        means, spreads = np.transpose(list(comparison.scores.values()))
        label = wording.comparison_name(comparison)
        axes.errorbar(places, means, spreads, fmt="o", markersize=4, linewidth=1, label=label)
    axes.axhline(0.5, color=GREY, linestyle=":", linewidth=1)
    axes.set_xticks(range(len(names)), names)
    axes.set(ylabel="Selection score (AUROC)", ylim=(None, 1.01))
    figure.legend(
        loc="outside lower center", ncols=2, fontsize="small", columnspacing=0, handletextpad=0
    )
