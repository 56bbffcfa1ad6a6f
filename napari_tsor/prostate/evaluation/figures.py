"""The evaluation's figures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from napari_tsor.prostate.evaluation.results import METRIC_NAMES, ModelScores
from napari_tsor.prostate.gleason import GRADES
from napari_tsor.reports.figures import COLOURS

if TYPE_CHECKING:
    from napari_tsor.prostate.evaluation.attention_overlap import Overlap
    from napari_tsor.prostate.evaluation.metrics import Predictions

_ON_RADAR = ("detection_accuracy", "detection_f1", "detection_auc", "kappa", "accuracy")


def confusion_matrix(figure: Figure, counts: Sequence[Sequence[int]], title: str) -> None:
    """Draw the slides by label and grade, shaded by their share of each label."""
    shares = np.array(counts) / np.maximum(1, np.sum(counts, axis=1, keepdims=True))
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (label, grade), share in np.ndenumerate(shares):
        colour = "white" if share > 0.5 else "black"
        axes.text(grade, label, str(counts[label][grade] or ""), ha="center", va="center", c=colour)
    axes.set(xticks=GRADES, yticks=GRADES, xlabel="Model's ISUP", ylabel="Labelled ISUP")
    axes.set_title(title)


def roc_curves(figure: Figure, by_model: Mapping[str, "Predictions"]) -> None:
    """Draw each model's ROC curve for detecting cancer."""
    from sklearn.metrics import roc_curve

    axes = _unit_square(figure, "Cancer detection", "1 - specificity", "Sensitivity")
    lines = []
    for one in by_model.values():
        false_rates, true_rates, _ = roc_curve(one.labels > 0, one.p_cancer)
        lines += axes.plot(false_rates, true_rates)
    axes.legend(lines, list(by_model), loc="lower right")


def calibration(figure: Figure, by_model: Mapping[str, "Predictions"]) -> None:
    """Draw each model's probability of cancer against the share labelled as cancer."""
    axes = _unit_square(figure, "Calibration", "Probability of cancer", "Share labelled as cancer")
    lines = []
    for one in by_model.values():
        order = np.argsort(one.p_cancer)
        bins = np.array_split(order, min(10, max(1, len(order) // 6)))
        points = [(one.p_cancer[part].mean(), (one.labels[part] > 0).mean()) for part in bins]
        lines += axes.plot(*np.transpose(points), marker="o")
    axes.legend(lines, list(by_model), loc="lower right")


def _unit_square(figure: Figure, title: str, across: str, up: str) -> Any:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color=COLOURS[-1])
    axes.set(title=title, xlabel=across, ylabel=up, aspect="equal")
    return axes


def radar(figure: Figure, models: Sequence[ModelScores]) -> None:
    """Draw each model's main metrics on a radar chart."""
    names = [name for name in _ON_RADAR if models[0].metrics[name].value is not None]
    values = np.array([[model.metrics[name].value for name in names] for model in models], float)
    angles = np.linspace(0, 2 * np.pi, len(names) + 1)
    axes: Any = figure.add_subplot(projection="polar", theta_offset=np.pi / 2)
    lines = [axes.plot(angles, [*row, row[0]], marker="o", markersize=3)[0] for row in values]
    axes.set_xticks(angles[:-1], [METRIC_NAMES[name].replace(" ", "\n") for name in names])
    axes.tick_params(axis="x", pad=14)
    axes.tick_params(axis="y", labelsize="small")
    axes.set_ylim(np.floor(values.min() * 10 - 1) / 10, 1)
    figure.legend(lines, [model.name for model in models], loc="outside lower center")


def attended_patches(figure: Figure, overlaps: Mapping[str, "Overlap"]) -> None:
    """Draw each slide's most attended patches, each beside its mask."""
    colours = ListedColormap(["white", "#cccccc", COLOURS[1]])
    width = 2 * max(len(one.examples) for one in overlaps.values())
    rows = figure.subplots(len(overlaps), width, squeeze=False)
    for axes in rows.flat:
        axes.set_axis_off()
    for row, (name, one) in zip(rows, overlaps.items(), strict=True):
        row[0].set_title(name[:12], loc="left", fontsize="small")
        for place, (patch, classes) in enumerate(one.examples):
            row[2 * place].imshow(patch)
            row[2 * place + 1].imshow(classes, cmap=colours, vmin=0, vmax=2, interpolation="none")
