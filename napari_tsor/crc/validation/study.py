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
    cohort: PatientCohort, config: CrcFitConfig, protocol: SearchBudget, listener: Listener = ignore
) -> CrcResult:
    design = Design.draw(cohort, config, protocol)
    years = {f"{horizon:g}": horizon for horizon in config.horizons}
    shortfalls = {key: design.shortfall(cohort.outcome, years[key]) for key in years}
    judged = {key: years[key] for key in years if not shortfalls[key]}
    found = _search(cohort, design, judged, protocol, config, listener)

    listener(Progress("Testing on held-out patients"))
    models = {key: [own.model for own in found[key]] for key in judged}
    held_out, evaluations = HeldOut(cohort, design, models), {}
    if judged:
        rng = np.random.default_rng(config.seed)
        chance = permutation.shuffle(cohort.x, cohort.outcome, design.folds, design.tested, rng)
        for key, scores in held_out.percentiles.items():
            evaluations[key] = HorizonEvaluator(
                cohort, design.tested, years[key], scores, chance, config.seed
            )
    final = {k: models[k][-1] for k in judged if evaluations[k].has_signal and models[k][-1].slope}
    held_out.give_risks(list(final))

    endpoint, horizons = config.endpoint or _endpoint(config, cohort), {}
    for key, horizon in years.items():
        counts = _counts(cohort, design, horizon)
        if shortfalls[key]:
            horizons[key] = HorizonMetrics(status="too_few", verdict=shortfalls[key], **counts)
            continue
        figures = HorizonMetrics(
            status="signal" if key in final else "no_signal",
            search=_describe_search(found[key], cohort.features, protocol),
            **counts,
            **evaluations[key].figures(
                held_out.risks(key) if key in final else None, design.nested
            ),
        )
        verdict = wording.verdict(figures, endpoint, design.stage_ii_only)
        horizons[key] = figures.model_copy(update={"verdict": verdict})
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
        warnings=[wording.SIMULATED] * cohort.is_simulated + cohort.warnings,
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
    protocol: SearchBudget,
    config: CrcFitConfig,
    listener: Listener,
) -> dict[str, list[SearchResult]]:
    sets, seed = design.training_sets(), config.seed
    problems = [
        TrainingSet.pose(
            cohort.features, cohort.x[rows], cohort.outcome[rows], at, protocol, seed + n
        )
        for at in years.values()
        for n, rows in enumerate(sets)
    ]
    compared = [rows is sets[-1] for _ in years for rows in sets]
    results = iter(search(problems, compared, listener, config.scheduler))
    return {key: [next(results) for _ in sets] for key in years}


def _endpoint(config: CrcFitConfig, cohort: PatientCohort) -> str:
    values = " or ".join(config.event_value)
    speaks_for_itself = len(values) > 5
    return f"“{values}”" if speaks_for_itself else f"“{cohort.roles['event']} = {values}”"


def _counts(cohort: PatientCohort, design: Design, horizon: float) -> dict[str, Any]:
    known, events = cohort.outcome.known_at(horizon), cohort.outcome.event_by(horizon)
    masks = {"n": known, "events": events}
    masks |= {f"{name}_tested": mask & design.tested for name, mask in masks.items()}
    return {"years": horizon} | {name: int(mask.sum()) for name, mask in masks.items()}


def _describe_search(
    found: list[SearchResult], names: tuple[str, ...], protocol: SearchBudget
) -> Search:
    final = found[-1]
    forward, backward = final.selected.forward, final.selected.backward
    comparisons = []
    for kind in ((False, False), (False, True), (True, False), (True, True)):
        scores = {
            e.classifier: r.scores
            for e, r in final.entries.items()
            if (e.selected, e.tuned) == kind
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
            names[c]: (int(forward[c]), int(backward[c]))
            for c in np.argsort(-forward - backward, kind="stable")
            if forward[c] + backward[c]
        },
        runs=2 * protocol.runs,
        comparisons=comparisons,
        trials=sum(result.trials for result in tuned),
        trials_stopped_early=sum(result.stopped for result in tuned),
        fold_winners=Counter(own.winner.classifier for own in found[:-1]),
    )


def _card(
    metrics: Metrics, final: dict[str, RiskModel], cohort: PatientCohort, trained: Mask
) -> CrcCard:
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
