"""One whole run: search inside each training set, predict the held-out patients, and judge."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from napari_tsor import __version__
from napari_tsor.crc import permutation, wording
from napari_tsor.crc.arrays import Floats, Mask
from napari_tsor.crc.assessment import PatientResult, assess
from napari_tsor.crc.clinical import ROMAN
from napari_tsor.crc.cohort import Cohort
from napari_tsor.crc.comparison import compare
from napari_tsor.crc.config import CrcFitConfig
from napari_tsor.crc.design import Design
from napari_tsor.crc.evaluation import Evaluation
from napari_tsor.crc.metrics import HorizonMetrics, Metrics, Search
from napari_tsor.crc.model_files import CrcCard, CrcModel, HorizonCard, fingerprints, used_features
from napari_tsor.crc.outcome import COMPETING
from napari_tsor.crc.problem import Problem
from napari_tsor.crc.protocol import Protocol
from napari_tsor.crc.result import CrcResult
from napari_tsor.crc.risk_model import RiskModel
from napari_tsor.crc.search import Found, search
from napari_tsor.progress import Listener, Progress, ignore


def run_study(
    cohort: Cohort, config: CrcFitConfig, protocol: Protocol, listener: Listener = ignore
) -> CrcResult:
    design = Design.draw(cohort, config, protocol)
    years = {f"{horizon:g}": horizon for horizon in config.horizons}
    shortfalls = {key: design.shortfall(cohort.outcome, years[key]) for key in years}
    keys, sets = [key for key in years if not shortfalls[key]], design.training_sets()
    problems = [
        Problem.pose(
            cohort.features,
            cohort.x[rows],
            cohort.outcome[rows],
            years[key],
            protocol,
            config.seed + n,
        )
        for key in keys
        for n, rows in enumerate(sets)
    ]
    results = iter(search(problems, [rows is sets[-1] for _ in keys for rows in sets], listener))
    found = {key: [next(results) for _ in sets] for key in keys}

    listener(Progress("Testing on held-out patients"))
    patients = _patients(cohort, design)
    evaluations = _evaluate(cohort, design, found, years, config.seed)
    with_signal = [k for k in keys if evaluations[k].has_signal and found[k][-1].model.slope > 0]
    for fold in range(design.folds.max() + 1):
        rows = design.folds == fold
        models = {key: found[key][fold].model for key in with_signal}
        assess([patients[p] for p in np.flatnonzero(rows)], models, partial(_columns, cohort, rows))
    tested = [patients[place] for place in np.flatnonzero(design.tested)]

    endpoint = config.endpoint or _endpoint(config, cohort)
    horizons = {}
    for key, horizon in years.items():
        listener(Progress("Testing on held-out patients"))
        counts = _counts(cohort, design, horizon)
        if shortfalls[key]:
            horizons[key] = HorizonMetrics(status="too_few", verdict=shortfalls[key], **counts)
            continue
        risks = high = None
        for patient, percentile in zip(tested, evaluations[key].scores, strict=True):
            patient.percentiles[key] = float(percentile)
        if key in with_signal:
            risks, high = _risks(cohort, design, found[key], tested, key)
        figures = HorizonMetrics(
            status="signal" if key in with_signal else "no_signal",
            search=_describe_search(found[key], problems[(keys.index(key) + 1) * len(sets) - 1]),
            **counts,
            **evaluations[key].figures(risks, high, design.nested),
        )
        verdict = wording.verdict(figures, endpoint, design.stage_ii_only)
        horizons[key] = figures.model_copy(update={"verdict": verdict})

    shared: dict[str, Any] = {
        "created_with": f"napari-tsor {__version__}",
        "table": config.table.name,
        "endpoint": endpoint,
        "simulated": cohort.is_simulated,
        "stage_ii_only": design.stage_ii_only,
        "warnings": [wording.SIMULATED] * cohort.is_simulated + cohort.warnings,
    }
    metrics = Metrics(
        preset=config.preset,
        seed=config.seed,
        outer_folds=len(sets) - 1 if design.nested else None,
        competing_events=int(np.sum(cohort.outcome.status == COMPETING)),
        columns=cohort.roles,
        counts=cohort.counts(),
        horizons=horizons,
        features=list(cohort.features),
        not_features={n: why for n, why in cohort.not_features.items() if n not in cohort.features},
        left_out=cohort.left_out,
        **shared,
    )
    final = {key: found[key][-1].model for key in with_signal}
    card = CrcCard(
        created=date.today(),
        patients=len(cohort.ids),
        fingerprints=fingerprints(
            np.array(cohort.ids)[sets[-1]].tolist(),
            _columns(cohort, sets[-1], used_features(final)),
        )
        if final
        else (),
        patient_column=cohort.roles["patient"],
        horizons={key: _card(horizon, final.get(key)) for key, horizon in horizons.items()},
        **shared,
    )
    return CrcResult(config, metrics, patients, CrcModel(card, final))


def _columns(cohort: Cohort, rows: Mask, names: Sequence[str]) -> Floats:
    places = {name: place for place, name in enumerate(cohort.features)}
    return cohort.x[rows][:, [places[name] for name in names]]


def _held_out(
    cohort: Cohort, design: Design, found: list[Found], ask: Callable[[RiskModel, Floats], Any]
) -> Floats:
    """An answer for each tested patient, from the model that never saw them."""
    answers = np.zeros(len(cohort.ids))
    for fold in range(design.folds.max() + 1):
        rows, model = design.folds == fold, found[fold].model
        answers[rows] = ask(model, _columns(cohort, rows, model.features))
    return answers[design.tested]


def _evaluate(
    cohort: Cohort,
    design: Design,
    found: dict[str, list[Found]],
    years: dict[str, float],
    seed: int,
) -> dict[str, Evaluation]:
    if not found:
        return {}
    rng = np.random.default_rng(seed)
    chance = permutation.shuffle(cohort.x, cohort.outcome, design.folds, design.tested, rng)
    scores = {
        key: _held_out(cohort, design, own, RiskModel.percentiles) for key, own in found.items()
    }
    return {
        key: Evaluation(cohort, design.tested, years[key], scores[key], chance, seed)
        for key in found
    }


def _risks(
    cohort: Cohort, design: Design, found: list[Found], tested: list[PatientResult], key: str
) -> tuple[Floats, Mask]:
    """As the patients are shown them. One who was refused for missing values still counts."""
    risks = _held_out(cohort, design, found, RiskModel.risks)
    for place, patient in enumerate(tested):
        if key in patient.risks:
            risks[place] = patient.risks[key].risk
    return risks, risks > _held_out(cohort, design, found, lambda model, _: model.cutoff) + 1e-9


def _patients(cohort: Cohort, design: Design) -> list[PatientResult]:
    patients = []
    for place, name in enumerate(cohort.ids):
        facts: dict[str, str | float] = {
            "years": round(float(cohort.outcome.years[place]), 4),
            "outcome": ("censored", "event", "competing")[cohort.outcome.status[place]],
        }
        if "stage" in cohort.clinical and (stage := cohort.clinical["stage"][place]) >= 0:
            facts["stage"] = ROMAN[int(stage)]
        if design.folds[place] >= 0:
            facts["fold"] = int(design.folds[place]) + 1
        reason = "The model was trained on this patient, so it can give no fair risk."
        patients.append(PatientResult(name, reason=reason, image=cohort.images[place], facts=facts))
    return patients


def _endpoint(config: CrcFitConfig, cohort: Cohort) -> str:
    values = " or ".join(config.event_value)
    speaks_for_itself = len(values) > 5
    return f"“{values}”" if speaks_for_itself else f"“{cohort.roles['event']} = {values}”"


def _counts(cohort: Cohort, design: Design, horizon: float) -> dict[str, Any]:
    known, events = cohort.outcome.known_at(horizon), cohort.outcome.event_by(horizon)
    masks = {"n": known, "events": events}
    masks |= {f"{name}_tested": mask & design.tested for name, mask in masks.items()}
    return {"years": horizon} | {name: int(mask.sum()) for name, mask in masks.items()}


def _describe_search(found: list[Found], problem: Problem) -> Search:
    final, names = found[-1], problem.names
    forward, backward = final.selected.forward, final.selected.backward
    comparisons = []
    for kind in ((False, False), (False, True), (True, False), (True, True)):
        scores = {
            e.classifier: r.scores
            for e, r in final.entries.items()
            if (e.selected, e.tuned) == kind
        }
        if scores:
            comparisons.append(compare(scores, problem.held_out.mean(), *kind))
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
        runs=2 * problem.protocol.runs,
        comparisons=comparisons,
        trials=sum(result.trials for result in tuned),
        trials_stopped_early=sum(result.stopped for result in tuned),
        fold_winners=Counter(own.winner.classifier for own in found[:-1]),
    )


def _card(horizon: HorizonMetrics, model: RiskModel | None) -> HorizonCard:
    fields = horizon.model_dump(include={"years", "status", "verdict"})
    fields["auroc"] = horizon.model and horizon.model.auroc
    if model and horizon.search:
        fields |= horizon.search.model_dump(include={"classifier", "settings", "features"})
        fields["kind"] = model.predictor.kind
    return HorizonCard(**fields)
