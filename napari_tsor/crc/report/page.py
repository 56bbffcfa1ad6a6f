"""The report: one page with every result, and a paragraph of methods."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from napari_tsor.crc import wording
from napari_tsor.crc.budget import BUDGETS, SearchBudget
from napari_tsor.crc.results import Metrics, Search
from napari_tsor.reports.page import Section, write_page

Pictures = Mapping[str, Sequence[tuple[str, bytes]]]


def write_report(path: Path, metrics: Metrics, pictures: Pictures) -> None:
    """Write the report's page. `pictures` holds each horizon's figures with their captions."""
    verdicts = [horizon.verdict[0] for horizon in metrics.horizons.values()]
    sections = [Section("Summary", verdicts + metrics.counts, metrics.warnings)]
    for key, horizon in metrics.horizons.items():
        at = f"at {wording.years(horizon.years)}"
        table = wording.performance_table(horizon) if horizon.model else ()
        text = horizon.verdict + wording.findings(horizon)
        sections.append(Section(f"Results {at}", text, table=table, pictures=pictures[key]))
        stages = wording.stage_table(horizon)
        if stages:
            sections.append(Section(f"By stage {at}", table=stages))
        if horizon.search:
            sections.append(_search_section(f"The search {at}", horizon.search))
    sections.append(Section("Methods", [methods(metrics)]))
    columns = [(name, f"used as {role}") for role, name in metrics.columns.items() if name]
    columns += [
        pair for pair in metrics.not_features.items() if pair[0] not in metrics.columns.values()
    ]
    sections.append(Section("Columns that are not features", table=[("Column", "Why"), *columns]))
    if metrics.left_out:
        sections.append(Section("Left out", table=[("Patient", "Why"), *metrics.left_out]))
    write_page(path, f"Risk of {metrics.endpoint}: {metrics.table}", sections)


def _search_section(heading: str, search: Search) -> Section:
    settings = ", ".join(f"{name} {value}" for name, value in search.settings.items())
    text = [
        f"Selected features: {', '.join(search.selected)}.",
        f"Final model: {wording.CLASSIFIER_NAMES[search.classifier]} ({settings}) "
        f"on {', '.join(search.features)}.",
        f"Of {search.trials:,} tuning trials, {search.trials_stopped_early:,} were stopped "
        "early for being behind.",
        *map(wording.comparison_tests, search.comparisons),
    ]
    return Section(heading, text, table=wording.comparison_table(search.comparisons))


def methods(metrics: Metrics) -> str:
    """Return a paragraph that says how the results were obtained."""
    budget = BUDGETS[metrics.preset]
    return " ".join([*_design(metrics, budget), *_search(budget), *_statistics(metrics, budget)])


def _design(metrics: Metrics, budget: SearchBudget) -> Iterator[str]:
    horizons = " and ".join(wording.years(horizon.years) for horizon in metrics.horizons.values())
    cohort = "simulated cohort" if metrics.simulated else "cohort"
    yield (
        f"{len(metrics.features)} features of a {cohort} were used "
        f"to predict {metrics.endpoint} within {horizons}, with {metrics.created_with} (preset "
        f"{metrics.preset}, seed {metrics.seed}). Patients with a time of zero or less, or an "
        "event within 5 days, were left out."
    )
    if budget.nested:
        yield (
            f"Performance was measured by stratified {metrics.outer_folds}-fold cross-validation "
            "of the whole procedure, pooling each patient's percentile among their training cohort."
        )
    else:
        yield "Performance was measured on a stratified 30% of the patients, held out once."
    if metrics.stage_ii_only:
        yield "Only stage II patients were tested; all stages were trained on."


def _search(budget: SearchBudget) -> Iterator[str]:
    unskewed = "skewed features were put on a log scale, " if budget.nested else ""
    yield (
        "Within the training patients alone, missing values were set to the median, "
        f"{unskewed}and features were "
        f"standardised and ranked by how often {budget.runs} forward and {budget.runs} "
        "backward runs of sequential floating selection with nearest neighbours kept them."
    )
    yield (
        "Linear and radial support vector machines, logistic regression, a random forest, nearest "
        "neighbours and naive Bayes were compared on the top features, by "
        f"{budget.repeats} repeats of up to {budget.folds}-fold cross-validation, each but the "
        f"last after {budget.trials} trials of the tree-structured Parzen estimator."
    )
    if budget.nested:
        yield (
            "A lasso or ridge Cox model, which also learns from censored patients, was used unless "
            "the best classifier led it by more than one corrected standard error."
        )
    else:
        yield "The best was kept. Trials outside the best third were stopped early."


def _statistics(metrics: Metrics, budget: SearchBudget) -> Iterator[str]:
    yield (
        "Scores were turned into absolute risks by a logistic curve through the inner held-out "
        "scores, and patients above the training cohort's risk formed the high-risk group."
    )
    yield (
        "Risks, ROC curves, sensitivity and specificity were weighted by the inverse probability "
        "of censoring."
    )
    if metrics.competing_events:
        yield (
            "With competing events, risk is the cumulative incidence and hazards are "
            "cause-specific."
        )
    yield (
        "Confidence intervals and paired comparisons came from a bootstrap of patients. Hazard "
        "ratios came from Cox regression on follow-up to the horizon."
    )
    if budget.nested:
        yield (
            "The p values of the AUROC and of the log-rank test between risk groups came from "
            "shuffling outcomes and refitting two simple linear models in every fold."
        )
    else:
        yield "The p value of the AUROC came from shuffling outcomes."
