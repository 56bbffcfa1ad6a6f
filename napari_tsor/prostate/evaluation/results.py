"""What an evaluation found, as `metrics.json` holds it."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from napari_tsor.errors import TsorError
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


class Estimate(BaseModel):
    """With its 95% bootstrap interval. None where the slides leave it undefined."""

    value: float | None
    low: float | None
    high: float | None

    def __str__(self) -> str:
        if self.value is None:
            return "undefined"
        interval = "" if self.low is None else f" ({self.low:.2f} to {self.high:.2f})"
        return f"{self.value:.3f}{interval}"


class Scores(BaseModel):
    slides: int
    metrics: dict[str, Estimate]


class AttentionScores(BaseModel):
    """Means over the slides whose mask shows both cancer and other tissue."""

    slides: int
    auc: float | None
    attention_on_cancer: float
    cancer_share: float
    """What even attention would put on cancer."""
    top_patch_in_cancer: float


class WorstError(BaseModel):
    slide: str
    path: Path
    label: int
    isup: int
    probability: float
    status: str
    mpp: float | None
    """The pixel size that was given for it, if any."""


class ModelScores(Scores):
    name: str
    model: Path
    caveats: list[str]
    statuses: dict[str, int]
    """Over all unseen slides, the refused and the failed included."""
    confusion: list[list[int]]
    brier: float
    centres: dict[str, Scores]
    attention: AttentionScores | None
    worst_errors: list[WorstError]


class Evaluation(BaseModel):
    format_version: Literal[1] = 1
    labels: str
    rows: Literal["test", "all"]
    unseen: int
    seen: int
    """Not scored, since a model learned from them, their patient or a section of their core."""
    left_out: int
    stain_randomised: bool
    synthetic: bool
    models: list[ModelScores]

    def coverage(self) -> list[str]:
        """Which slides the figures are of, and which they leave out."""
        rows = "rows marked test" if self.rows == "test" else "rows"
        kind = "synthetic slides" if self.synthetic else "slides"
        scored = self.models[0].slides
        lines = [
            f"Scored: {scored:,} of the {self.unseen:,} unseen {kind} in the {rows} of "
            f"{self.labels}{', each with a random stain' * self.stain_randomised}."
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
        lines = self.coverage()
        for model in self.models:
            lines.append(f"{model.name}, with 95% intervals:")
            shown = ("kappa", "accuracy", "f1", "detection_auc")
            lines += [f"  {METRIC_NAMES[name]} {model.metrics[name]}" for name in shown]
            lines += [f"  {caveat}" for caveat in model.caveats]
        return "\n".join(lines)


def read_evaluation(folder: Path) -> Evaluation:
    if not (folder / METRICS_FILE).is_file():
        raise TsorError(f"{folder} holds no evaluation: it has no {METRICS_FILE}.")
    return read_versioned(folder / METRICS_FILE, Evaluation, TsorError)
