"""What an evaluation found, as `metrics.json` holds it."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from napari_tsor.errors import TsorError
from napari_tsor.stats import Estimate
from napari_tsor.storage import read_versioned

JOB_NAME = "evaluation"
METRICS_FILE = "metrics.json"
REPORT_FILE = "report.html"
METRIC_NAMES = {
    "kappa": "Quadratic kappa",
    "accuracy": "Exact grade",
    "f1": "Grade F1",
    "detection_accuracy": "Detection accuracy",
    "detection_f1": "Detection F1",
    "detection_auc": "Detection AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
}


class MetricEstimate(Estimate):
    """A grading metric, which is printed with three decimals."""

    decimals = 3


class Scores(BaseModel):
    """The metrics of a set of slides, by the names in `METRIC_NAMES`."""

    slides: int
    metrics: dict[str, MetricEstimate]


class AttentionScores(BaseModel):
    """How well attention matched the masks, averaged over the slides.

    Only slides whose mask shows both cancer and other tissue count.
    """

    slides: int
    auc: float | None
    attention_on_cancer: float
    cancer_share: float
    """The share of the tissue that is cancer, and so what even attention would put on it."""
    top_patch_in_cancer: float


class WorstError(BaseModel):
    """A slide whose grade lies far from its label."""

    slide: str
    path: Path
    label: int
    isup: int
    probability: float
    status: str
    mpp: float | None
    """The pixel size that the user gave for the slide, if any."""


class ModelScores(Scores):
    """One model's metrics on all scored slides, with its details."""

    name: str
    model: Path
    caveats: list[str]
    statuses: dict[str, int]
    """How many unseen slides had each status, the refused and the failed included."""
    confusion: list[list[int]]
    brier: float
    centres: dict[str, Scores]
    attention: AttentionScores | None
    worst_errors: list[WorstError]


class Evaluation(BaseModel):
    """The result of `evaluate`.

    Attributes
    ----------
    format_version : int
        The version of the format of `metrics.json`.
    labels : str
        The name of the label table.
    rows : {"test", "all"}
        Whether the rows marked as test were used, or all rows because none was marked.
    unseen : int
        How many of those slides no model had learned from.
    seen : int
        How many were not scored, because a model learned from them, their patient or a section
        of their core.
    left_out : int
        How many rows of the table could not be used.
    stain_randomised : bool
        Whether each slide was given a random stain first.
    synthetic : bool
        Whether any scored slide is a generated one.
    models : list of ModelScores
        Each model's scores. `models[0].metrics["kappa"]` has a `value`, a `low` and a `high`.
    """

    format_version: Literal[1] = 1
    labels: str
    rows: Literal["test", "all"]
    unseen: int
    seen: int
    left_out: int
    stain_randomised: bool
    synthetic: bool
    models: list[ModelScores]

    def coverage(self) -> list[str]:
        """Return sentences that say which slides were scored and which were left out."""
        rows = "rows marked test" if self.rows == "test" else "rows"
        kind = "synthetic slides" if self.synthetic else "slides"
        stain = ", each with a random stain" if self.stain_randomised else ""
        scored = self.models[0].slides
        lines = [
            f"Scored: {scored:,} of the {self.unseen:,} unseen {kind} in the {rows} of "
            f"{self.labels}{stain}."
        ]
        for model in self.models:
            counts = ", ".join(f"{status} {count:,}" for status, count in model.statuses.items())
            lines.append(f"{model.name}: {counts}.")
        if scored < self.unseen:
            lines.append("A slide that got no grade from some model is in none of the figures.")
        if self.seen:
            lines.append(
                f"Not scored: {self.seen:,} slides that a model learned from, or that share a "
                "patient or a core with one."
            )
        if self.left_out:
            lines.append(f"Rows of the table that could not be used: {self.left_out:,}.")
        return lines

    def summary(self) -> str:
        """Return the coverage and each model's main metrics, as text."""
        lines = self.coverage()
        shown = ("kappa", "accuracy", "f1", "detection_auc")
        for model in self.models:
            if any(model.metrics[name].low is not None for name in shown):
                lines.append(f"{model.name}, with 95% intervals:")
            else:
                lines.append(f"{model.name} (too few slides or errors for intervals):")
            lines += [f"  {METRIC_NAMES[name]} {model.metrics[name]}" for name in shown]
            lines += [f"  {caveat}" for caveat in model.caveats]
        return "\n".join(lines)


def read_evaluation(folder: Path) -> Evaluation:
    """Return the evaluation that was written to `folder`."""
    if not (folder / METRICS_FILE).is_file():
        raise TsorError(f"{folder} holds no evaluation: it has no {METRICS_FILE}.")
    return read_versioned(folder / METRICS_FILE, Evaluation, TsorError)
