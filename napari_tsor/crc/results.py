"""Everything that a run measured, as it stands in metrics.json. Figures are drawn from it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Status = Literal["signal", "no_signal", "too_few"]


class StoredPart(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Estimate(StoredPart):
    """With its 95% confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


class Performance(StoredPart):
    name: str
    n: int
    auroc: Estimate
    roc: list[tuple[float, float]]
    """False and true positive rates."""
    sensitivity: Estimate | None = None
    specificity: Estimate | None = None
    accuracy: Estimate | None = None
    model_lead: Estimate | None = None
    """For a comparator: the model's AUROC less its own, on the same patients."""
    model_lead_p: float | None = None


class Curve(StoredPart):
    label: str
    steps: list[tuple[float, float, float, float]]
    """Years, the share still free of the event, and its 95% band."""
    censored: list[tuple[float, float]]
    at_risk: list[tuple[float, int]]


class Split(StoredPart):
    """Kaplan-Meier curves up to the horizon, the milder group first."""

    name: str
    curves: list[Curve]
    log_rank_p: float | None = None
    by_permutation: bool = False
    hazard_ratio: Estimate | None = None


class Calibration(StoredPart):
    groups: list[tuple[float, Estimate]]
    """Predicted and observed risk."""
    brier: float
    brier_without_features: float


class WithinStage(StoredPart):
    stage: str
    n: int
    events: int
    auroc: Estimate | None


class Pair(StoredPart):
    first: str
    second: str
    difference: float
    corrected_p: float
    tukey_p: float


class Comparison(StoredPart):
    """Classifiers on the inner folds. These are selection scores, not test results."""

    selected_features: bool
    tuned: bool
    folds: int
    scores: dict[str, tuple[float, float]]
    """The mean AUROC and its standard deviation."""
    anova_p: float
    pairs: list[Pair]


class Search(StoredPart):
    classifier: str
    settings: dict[str, Any]
    features: list[str]
    """Those of the final model."""
    selected: list[str]
    frequencies: dict[str, tuple[int, int]]
    """How many forward and backward runs kept each feature, the most frequent first."""
    runs: int
    comparisons: list[Comparison]
    trials: int
    trials_stopped_early: int
    fold_winners: dict[str, int]


class HorizonMetrics(StoredPart):
    years: float
    status: Status
    n: int
    """Patients whose outcome at the horizon is known."""
    events: int
    n_tested: int
    events_tested: int
    verdict: list[str] = []
    auroc: float | None = None
    """Of held-out patients, weighted for censoring."""
    auroc_unweighted: float | None = None
    permutation_p: float | None = None
    cohort_risk: float | None = None
    model: Performance | None = None
    comparators: list[Performance] = []
    concordance: Estimate | None = None
    within_stage: list[WithinStage] = []
    splits: list[Split] = []
    adjusted_for: list[str] = []
    adjusted_hazard_ratio: Estimate | None = None
    calibration: Calibration | None = None
    search: Search | None = None


class Metrics(StoredPart):
    format_version: Literal[1] = 1
    created_with: str
    table: str
    endpoint: str
    simulated: bool
    preset: str
    seed: int
    outer_folds: int | None
    stage_ii_only: bool
    competing_events: int
    columns: dict[str, str | None]
    counts: list[str]
    warnings: list[str]
    horizons: dict[str, HorizonMetrics]
    features: list[str]
    not_features: dict[str, str]
    left_out: list[tuple[str, str]]
