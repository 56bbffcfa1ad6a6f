"""What the results mean, in words that the panel, the command and the report share."""

from collections.abc import Sequence

from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.results import Comparison, Estimate, HorizonMetrics, Metrics, Performance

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
    return f"{horizon:g} year{'s' * (horizon != 1)}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def percent(risk: float) -> str:
    return "<1%" if risk < 0.01 else ">99%" if risk > 0.99 else f"{risk:.0%}"


def horizon_counts(outcome: Outcome, horizon: float) -> str:
    events, known = outcome.event_by(horizon).sum(), outcome.known_at(horizon).sum()
    return (
        f"At {years(horizon)}: {events} with the event, {known - events} without, "
        f"{len(outcome) - known} not followed that long."
    )


def too_few(horizon: float, events: int, survivors: int, needed: int, among: str) -> list[str]:
    lacking, advice = ("events", "longer") if events < survivors else ("survivors", "shorter")
    return [
        f"Too few {lacking} to judge at {years(horizon)}, so no risk groups are assigned.",
        f"Among {among}, {events} had the event by then and {survivors} were followed that long "
        f"without it. At least {needed} of each are needed. Try a {advice} horizon, or add "
        "patients.",
    ]


def verdict(horizon: HorizonMetrics, endpoint: str, stage_ii_only: bool) -> list[str]:
    """A headline, and then its grounds."""
    assert horizon.model
    assert horizon.permutation_p is not None
    outcome = f"{endpoint} within {years(horizon.years)}"
    evidence = (
        f"AUROC {horizon.model.auroc} in {horizon.n_tested} held-out "
        f"{'stage II ' * stage_ii_only}patients, {horizon.events_tested} with the event; "
        f"0.5 is chance ({p_value(horizon.permutation_p)})."
    )
    if horizon.status != "signal":
        headline = f"No reliable signal: the features are not shown to predict {outcome}."
        return [f"{headline} No risk groups are assigned.", evidence]
    pt = [f", {_standing(c)} {c.name}" for c in horizon.comparators if c.name == "pT stage"]
    lines = [f"The features predict {outcome}{''.join(pt)}.", evidence]
    if (within := same_stage(horizon)) and within.low <= 0.5:
        lines[0] += " This may only reflect stage."
        lines.append(f"Among patients of the same stage the AUROC is {within}: it could be chance.")
    return lines


def same_stage(horizon: HorizonMetrics) -> Estimate | None:
    return next((row.auroc for row in horizon.within_stage if row.stage == SAME_STAGE), None)


def _standing(comparator: Performance) -> str:
    assert comparator.model_lead
    if comparator.model_lead.low > 0:
        return "better than"
    return "but worse than" if comparator.model_lead.high < 0 else "but not clearly better than"


def findings(horizon: HorizonMetrics) -> list[str]:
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
    if horizon.status == "signal" and (search := horizon.search):
        name = CLASSIFIER_NAMES[search.classifier]
        lines.append(f"Model: {name}. Features used: {len(search.features)}.")
    return lines


def _ratio(estimate: Estimate | None) -> str:
    return str(estimate or "too few events to estimate")


def performance_table(horizon: HorizonMetrics, *, intervals: bool = True) -> Rows:
    """The paper's Table 4."""
    columns = [horizon.model, *horizon.comparators] if horizon.model else []
    rows = [["", *(column.name for column in columns)]]
    for rate in ("Specificity", "Sensitivity", "Accuracy", "AUROC"):
        found = [getattr(column, rate.lower()) for column in columns]
        rows.append(
            [rate, *("–" if not e else str(e) if intervals else f"{e.value:.2f}" for e in found)]
        )
    return [*rows, ["Patients", *(str(column.n) for column in columns)]]


def stage_table(horizon: HorizonMetrics) -> Rows:
    rows = [
        [s.stage, str(s.n), str(s.events), str(s.auroc or "too few")] for s in horizon.within_stage
    ]
    return [["", "Patients", "Events", "AUROC"], *rows] if rows else []


def comparison_name(comparison: Comparison) -> str:
    features = "Selected" if comparison.selected_features else "All"
    return f"{features} features, {'tuned' if comparison.tuned else 'untuned'}"


def comparison_tests(comparison: Comparison) -> str:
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
    names = [name for name in CLASSIFIER_NAMES if any(name in c.scores for c in comparisons)]
    return [["Selection score", *names]] + [
        [comparison_name(c)]
        + ["{:.2f} ± {:.2f}".format(*c.scores[name]) if name in c.scores else "–" for name in names]
        for c in comparisons
    ]


def summary(metrics: Metrics) -> list[str]:
    lines = list(metrics.warnings)
    for horizon in metrics.horizons.values():
        lines += [horizon.verdict[0], *(f"  {x}" for x in horizon.verdict[1:] + findings(horizon))]
    return lines
