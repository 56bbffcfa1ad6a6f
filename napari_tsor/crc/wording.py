"""What the results mean, in words that the panel, the command and the report share."""

from collections.abc import Sequence

from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.results import Comparison, HorizonMetrics, Metrics, Performance
from napari_tsor.stats import Estimate

Rows = list[list[str]]

MODEL = "Features"
RISK_GROUPS = ("Low risk", "High risk")
SAME_STAGE = "Within stage"
SIMULATED = "SIMULATED: this cohort was generated. It says nothing about real patients."
CLASSIFIER_NAMES = {
    "LSVM": "linear support vector machine",
    "RSVM": "radial support vector machine",
    "LR": "logistic regression",
    "RF": "random forest",
    "KNN": "nearest neighbours",
    "NB": "naive Bayes",
    "Cox": "penalised Cox regression",
}


def years(horizon: float) -> str:
    """Return a horizon in words, such as "5 years"."""
    return "1 year" if horizon == 1 else f"{horizon:g} years"


def p_value(p: float) -> str:
    """Return a p value as it is printed, such as "p = 0.032"."""
    if p < 0.001:
        return "p < 0.001"
    if p < 0.1:
        return f"p = {p:.3f}"
    return f"p = {p:.2f}"


def percent(risk: float) -> str:
    """Return a risk as a whole percentage, but never as 0% or 100%."""
    if risk < 0.01:
        return "<1%"
    if risk > 0.99:
        return ">99%"
    return f"{risk:.0%}"


def horizon_counts(outcome: Outcome, horizon: float) -> str:
    """Return a sentence that counts the events, survivors and censored patients at a horizon."""
    events, known = outcome.event_by(horizon).sum(), outcome.known_at(horizon).sum()
    return (
        f"At {years(horizon)}: {events} with the event, {known - events} without, "
        f"{len(outcome) - known} not followed that long."
    )


def too_few(horizon: float, events: int, survivors: int, needed: int, among: str) -> list[str]:
    """Return the verdict for a horizon that has too few events or survivors to be judged."""
    lacking, advice = ("events", "longer") if events < survivors else ("survivors", "shorter")
    return [
        f"Too few {lacking} to judge at {years(horizon)}, so no risk groups are assigned.",
        f"Among {among}, {events} had the event by then and {survivors} were followed that long "
        f"without it. At least {needed} of each are needed. Try a {advice} horizon, or add "
        "patients.",
    ]


def verdict(horizon: HorizonMetrics, endpoint: str, stage_ii_only: bool) -> list[str]:
    """Return a headline on whether the features predict the outcome, and then its grounds."""
    assert horizon.model
    assert horizon.permutation_p is not None
    outcome = f"{endpoint} within {years(horizon.years)}"
    patients = "stage II patients" if stage_ii_only else "patients"
    evidence = (
        f"AUROC {horizon.model.auroc} in {horizon.n_tested} held-out "
        f"{patients}, {horizon.events_tested} with the event. "
        f"Against chance, which is 0.5: {p_value(horizon.permutation_p)}."
    )
    if horizon.status != "signal":
        headline = f"No reliable signal: the features are not shown to predict {outcome}."
        return [f"{headline} No risk groups are assigned.", evidence]
    pt = [f", {_standing(c)} {c.name}" for c in horizon.comparators if c.name == "pT stage"]
    lines = [f"The features predict {outcome}{''.join(pt)}.", evidence]
    within = same_stage(horizon)
    if within and not within.is_above(0.5):
        lines[0] += " This may only reflect stage."
        lines.append(f"Among patients of the same stage the AUROC is {within}: it could be chance.")
    return lines


def same_stage(horizon: HorizonMetrics) -> Estimate | None:
    """Return the AUROC among pairs of patients who share a stage, if it was measured."""
    return next((row.auroc for row in horizon.within_stage if row.stage == SAME_STAGE), None)


def _standing(comparator: Performance) -> str:
    """Return the words that say how the model compares with a clinical factor."""
    assert comparator.model_lead
    if comparator.model_lead.is_above(0):
        return "better than"
    if comparator.model_lead.is_below(0):
        return "but worse than"
    return "but not clearly better than"


def findings(horizon: HorizonMetrics) -> list[str]:
    """Return the sentences that follow the verdict: comparisons, hazard ratios and the model."""
    lines = [
        f"Against {c.name.replace('Diff', 'diff').replace('Stage', 'stage')} (AUROC "
        f"{c.auroc.value:.2f}) the difference is {c.model_lead}, {p_value(c.model_lead_p)}."
        for c in horizon.comparators
        if c.model_lead_p is not None
    ]
    if horizon.status == "signal":
        lines.append(f"Hazard ratio, high to low risk: {_ratio(horizon.splits[0].hazard_ratio)}.")
    if horizon.adjusted_for:
        factors = ", ".join(horizon.adjusted_for)
        lines.append(f"Adjusted for {factors}: {_ratio(horizon.adjusted_hazard_ratio)}.")
    if horizon.concordance:
        lines.append(f"Concordance index: {horizon.concordance}.")
    if horizon.status == "signal" and horizon.search:
        name = CLASSIFIER_NAMES[horizon.search.classifier]
        lines.append(f"Model: {name}. Features used: {len(horizon.search.features)}.")
    return lines


def _ratio(estimate: Estimate | None) -> str:
    return str(estimate or "too few events to estimate")


def performance_table(horizon: HorizonMetrics, *, intervals: bool = True) -> Rows:
    """Return the paper's Table 4: the model's rates beside those of the clinical factors."""
    columns = [horizon.model, *horizon.comparators] if horizon.model else []
    rows = [["", *(column.name for column in columns)]]
    for rate in ("Specificity", "Sensitivity", "Accuracy", "AUROC"):
        found = [getattr(column, rate.lower()) for column in columns]
        rows.append([rate, *(_cell(estimate, intervals) for estimate in found)])
    return [*rows, ["Patients", *(str(column.n) for column in columns)]]


def _cell(estimate: Estimate | None, with_interval: bool) -> str:
    if estimate is None:
        return "–"
    return str(estimate) if with_interval else f"{estimate.value:.2f}"


def stage_table(horizon: HorizonMetrics) -> Rows:
    """Return the AUROC within each stage as a table, which is empty if stage is not known."""
    rows = [
        [s.stage, str(s.n), str(s.events), str(s.auroc or "too few")] for s in horizon.within_stage
    ]
    return [["", "Patients", "Events", "AUROC"], *rows] if rows else []


def comparison_name(comparison: Comparison) -> str:
    """Return the name of a comparison, such as "Selected features, tuned"."""
    features = "Selected" if comparison.selected_features else "All"
    return f"{features} features, {'tuned' if comparison.tuned else 'untuned'}"


def comparison_tests(comparison: Comparison) -> str:
    """Return sentences that say which classifiers differ by each test."""

    def differing(test: str) -> str:
        found = [
            f"{pair.first} {'>' if pair.difference > 0 else '<'} {pair.second}"
            for pair in comparison.pairs
            if getattr(pair, test) < 0.05
        ]
        return ", ".join(found) or "no pair differs"

    return (
        f"{comparison_name(comparison)}. Corrected test: {differing('corrected_p')}. The paper's "
        f"tests, which overstate: ANOVA {p_value(comparison.anova_p)}; "
        f"Tukey: {differing('tukey_p')}."
    )


def comparison_table(comparisons: Sequence[Comparison]) -> Rows:
    """Return the paper's Tables 1 and 3: each classifier's mean AUROC on the inner folds."""
    names = [name for name in CLASSIFIER_NAMES if any(name in c.scores for c in comparisons)]
    rows = [["Selection score", *names]]
    for comparison in comparisons:
        cells = {name: f"{mean:.2f} ± {sd:.2f}" for name, (mean, sd) in comparison.scores.items()}
        rows.append([comparison_name(comparison), *(cells.get(name, "–") for name in names)])
    return rows


def summary(metrics: Metrics) -> list[str]:
    """Return the lines that the command prints: the warnings and each horizon's results."""
    lines = list(metrics.warnings)
    for horizon in metrics.horizons.values():
        headline, *grounds = horizon.verdict
        lines.append(headline)
        lines += [f"  {line}" for line in grounds + findings(horizon)]
    return lines
