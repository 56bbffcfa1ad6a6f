"""The results of a fit, as `metrics.json` holds them. The figures are drawn from these."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from napari_tsor.stats import Estimate

Status = Literal["signal", "no_signal", "too_few"]


class StoredPart(BaseModel):
    """A part of a stored file. It cannot be changed, and holds no NaN or infinity."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Performance(StoredPart):
    """How well the model, or a clinical factor, predicts the outcome (the paper's Table 4)."""

    name: str
    n: int
    auroc: Estimate
    roc: list[tuple[float, float]]
    """The false and the true positive rate at each threshold."""
    sensitivity: Estimate | None = None
    specificity: Estimate | None = None
    accuracy: Estimate | None = None
    model_lead: Estimate | None = None
    """For a comparator: the model's AUROC less its own, on the same patients."""
    model_lead_p: float | None = None


class Curve(StoredPart):
    """One group's Kaplan-Meier curve."""

    label: str
    steps: list[tuple[float, float, float, float]]
    """Each step's time in years, the share still free of the event, and its 95% band."""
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
    """How well the predicted risks match the observed ones."""

    groups: list[tuple[float, Estimate]]
    """Each group's mean predicted risk and its observed risk."""
    brier: float
    brier_without_features: float


class WithinStage(StoredPart):
    """The AUROC among the patients of one stage."""

    stage: str
    n: int
    events: int
    auroc: Estimate | None


class Pair(StoredPart):
    """The difference in mean AUROC between two classifiers, and its p values."""

    first: str
    second: str
    difference: float
    corrected_p: float
    tukey_p: float


class Comparison(StoredPart):
    """The classifiers' scores on the inner folds. These are selection scores, not test results."""

    selected_features: bool
    tuned: bool
    folds: int
    scores: dict[str, tuple[float, float]]
    """Each classifier's mean AUROC and its standard deviation."""
    anova_p: float
    pairs: list[Pair]


class Search(StoredPart):
    """What the search for features and a classifier found."""

    classifier: str
    settings: dict[str, Any]
    features: list[str]
    """The features that the final model uses."""
    selected: list[str]
    """The features that floating selection chose."""
    frequencies: dict[str, tuple[int, int]]
    """How many forward and backward runs kept each feature, the most frequent first."""
    runs: int
    comparisons: list[Comparison]
    trials: int
    trials_stopped_early: int
    fold_winners: dict[str, int]


class HorizonMetrics(StoredPart):
    """The results at one horizon."""

    years: float
    status: Status
    n: int
    """The number of patients whose outcome at the horizon is known."""
    events: int
    n_tested: int
    events_tested: int
    verdict: list[str] = []
    auroc: float | None = None
    """The AUROC of the held-out patients, weighted for censoring."""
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
    """The whole of `metrics.json`."""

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
