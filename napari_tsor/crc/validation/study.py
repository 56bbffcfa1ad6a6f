"""One whole run: search inside each training set, predict the held-out patients, and judge."""

from collections import Counter
from datetime import date
from typing import Any

import numpy as np

from napari_tsor import __version__
from napari_tsor.crc import wording
from napari_tsor.crc.budget import SearchBudget
from napari_tsor.crc.config import CrcFitConfig
from napari_tsor.crc.model.files import CrcCard, CrcModel, HorizonCard, fingerprints, used_features
from napari_tsor.crc.model.fit_result import CrcResult
from napari_tsor.crc.model.risk_model import RiskModel
from napari_tsor.crc.outcome import COMPETING
from napari_tsor.crc.results import HorizonMetrics, Metrics, Search
from napari_tsor.crc.search.run_search import SearchResult, search
from napari_tsor.crc.search.training_set import TrainingSet
from napari_tsor.crc.table.cohort import PatientCohort
from napari_tsor.crc.types import Mask
from napari_tsor.crc.validation import permutation
from napari_tsor.crc.validation.compare_classifiers import compare
from napari_tsor.crc.validation.held_out import HeldOut
from napari_tsor.crc.validation.horizon import HorizonEvaluator
from napari_tsor.crc.validation.outer_split import Design
from napari_tsor.progress import Listener, Progress, ignore


def run_study(
    cohort: PatientCohort, config: CrcFitConfig, budget: SearchBudget, listener: Listener = ignore
) -> CrcResult:
    """Fit and test a model at each horizon, and return the results without saving them."""
    design = Design.draw(cohort, config, budget)
    years = {f"{horizon:g}": horizon for horizon in config.horizons}
    shortfalls = {key: design.shortfall(cohort.outcome, years[key]) for key in years}
    judged = {key: years[key] for key in years if not shortfalls[key]}
    found = _search(cohort, design, judged, budget, config, listener)

    listener(Progress("Testing on held-out patients"))
    models = {key: [own.model for own in found[key]] for key in judged}
    held_out, evaluations = HeldOut(cohort, design, models), {}
    if judged:
        rng = np.random.default_rng(config.seed)
        chance = permutation.shuffle(
            cohort.x, cohort.outcome, design.folds, design.tested, rng, design.groups
        )
        for key, scores in held_out.percentiles.items():
            evaluations[key] = HorizonEvaluator(
                cohort, design.tested, years[key], scores, chance, config.seed
            )
    final = {
        key: models[key][-1]
        for key in judged
        if evaluations[key].has_signal and models[key][-1].slope
    }
    held_out.give_risks(list(final))

    endpoint, horizons = config.endpoint or _endpoint(config, cohort), {}
    for key, horizon in years.items():
        counts = _counts(cohort, design, horizon)
        if shortfalls[key]:
            horizons[key] = HorizonMetrics(status="too_few", verdict=shortfalls[key], **counts)
            continue
        risks = held_out.risks(key) if key in final else None
        figures = HorizonMetrics(
            status="signal" if key in final else "no_signal",
            search=_describe_search(found[key], cohort.features, budget),
            **counts,
            **evaluations[key].figures(risks, design.nested),
        )
        verdict = wording.verdict(figures, endpoint, design.stage_ii_only)
        horizons[key] = figures.model_copy(update={"verdict": verdict})
    warnings = cohort.warnings
    if cohort.is_simulated:
        warnings = [wording.SIMULATED, *warnings]
    metrics = Metrics(
        created_with=f"napari-tsor {__version__}",
        table=config.table.name,
        endpoint=endpoint,
        simulated=cohort.is_simulated,
        preset=config.preset,
        seed=config.seed,
        outer_folds=design.folds.max() + 1 if design.nested else None,
        stage_ii_only=design.stage_ii_only,
        competing_events=int(np.sum(cohort.outcome.status == COMPETING)),
        columns=cohort.roles,
        counts=cohort.counts(),
        warnings=warnings,
        horizons=horizons,
        features=list(cohort.features),
        not_features={n: why for n, why in cohort.not_features.items() if n not in cohort.features},
        left_out=cohort.left_out,
    )
    card = _card(metrics, final, cohort, design.training_sets()[-1])
    return CrcResult(config, metrics, held_out.patients, CrcModel(card, final))


def _search(
    cohort: PatientCohort,
    design: Design,
    years: dict[str, float],
    budget: SearchBudget,
    config: CrcFitConfig,
    listener: Listener,
) -> dict[str, list[SearchResult]]:
    """Return, for each horizon, the result of the search in each training set."""
    sets, seed = design.training_sets(), config.seed
    training_sets = [
        TrainingSet.pose(
            cohort.features,
            cohort.x[rows],
            cohort.outcome[rows],
            horizon,
            budget,
            seed + number,
            design.groups[rows],
        )
        for horizon in years.values()
        for number, rows in enumerate(sets)
    ]
    compared = [rows is sets[-1] for _ in years for rows in sets]
    results = iter(search(training_sets, compared, listener, config.scheduler))
    return {key: [next(results) for _ in sets] for key in years}


def _endpoint(config: CrcFitConfig, cohort: PatientCohort) -> str:
    """Return a name for the event, made from the values that mean it."""
    values = " or ".join(config.event_value)
    speaks_for_itself = len(values) > 5
    return f"“{values}”" if speaks_for_itself else f"“{cohort.roles['event']} = {values}”"


def _counts(cohort: PatientCohort, design: Design, horizon: float) -> dict[str, Any]:
    known, events = cohort.outcome.known_at(horizon), cohort.outcome.event_by(horizon)
    return {
        "years": horizon,
        "n": int(known.sum()),
        "events": int(events.sum()),
        "n_tested": int(known[design.tested].sum()),
        "events_tested": int(events[design.tested].sum()),
    }


def _describe_search(
    found: list[SearchResult], names: tuple[str, ...], budget: SearchBudget
) -> Search:
    """Summarise the final model's search for the report."""
    final = found[-1]
    forward, backward = final.selected.forward, final.selected.backward
    comparisons = []
    for kind in ((False, False), (False, True), (True, False), (True, True)):
        scores = {
            candidate.classifier: result.scores
            for candidate, result in final.entries.items()
            if (candidate.selected, candidate.tuned) == kind
        }
        if scores:
            comparisons.append(compare(scores, final.test_share, *kind))
    tuned = [result for own in found for result in own.entries.values()]
    return Search(
        classifier=final.winner.classifier,
        settings=final.entries[final.winner].settings,
        features=list(final.model.features),
        selected=[names[column] for column in final.selected.features],
        frequencies={
            names[column]: (int(forward[column]), int(backward[column]))
            for column in np.argsort(-forward - backward, kind="stable")
            if forward[column] + backward[column]
        },
        runs=2 * budget.runs,
        comparisons=comparisons,
        trials=sum(result.trials for result in tuned),
        trials_stopped_early=sum(result.stopped for result in tuned),
        fold_winners=Counter(own.winner.classifier for own in found[:-1]),
    )


def _card(
    metrics: Metrics, final: dict[str, RiskModel], cohort: PatientCohort, trained: Mask
) -> CrcCard:
    """Return the card of the model that is saved."""
    horizons = {}
    for key, horizon in metrics.horizons.items():
        fields = horizon.model_dump(include={"years", "status", "verdict"})
        if key in final and horizon.search:
            fields |= horizon.search.model_dump(include={"classifier", "settings", "features"})
            fields["kind"] = final[key].predictor.kind
        horizons[key] = HorizonCard(auroc=horizon.model.auroc if horizon.model else None, **fields)
    ids = [cohort.ids[place] for place in np.flatnonzero(trained)]
    used = used_features(final)
    return CrcCard(
        created=date.today(),
        patients=len(ids),
        patient_column=cohort.roles["patient"],
        horizons=horizons,
        fingerprints=fingerprints(ids, cohort.values(trained, used)) if final else (),
        percentages=tuple(name for name in used if name in cohort.percentages),
        missing_codes={name: codes for name, codes in cohort.missing_codes.items() if name in used},
        **metrics.model_dump(include=set(CrcCard.model_fields) - {"horizons", "format_version"}),
    )
