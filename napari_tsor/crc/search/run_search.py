"""Selection, tuning and the choice of a model, for many training sets at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from napari_tsor.crc.model.risk_model import RiskModel
from napari_tsor.crc.search import cox, floating_selection
from napari_tsor.crc.search.classifiers import CLASSIFIERS
from napari_tsor.crc.search.corrected_error import corrected_error
from napari_tsor.crc.search.fast.auroc import fold_aurocs
from napari_tsor.crc.search.final_fit import fit_risk_model
from napari_tsor.crc.search.run_tasks import checkpoint, run_all
from napari_tsor.crc.search.tpe import Tuned, score_untuned, tune
from napari_tsor.crc.search.training_set import TrainingSet
from napari_tsor.crc.types import Ints
from napari_tsor.progress import Listener

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Candidate:
    """One bar of the classifier comparison."""

    classifier: str
    selected: bool
    tuned: bool


COX = Candidate("Cox", selected=True, tuned=True)


@dataclass(frozen=True)
class Selected:
    forward: Ints
    backward: Ints
    """How many runs of each direction kept each feature."""
    features: Ints
    by_fold: Ints


@dataclass(frozen=True)
class SearchResult:
    selected: Selected
    entries: dict[Candidate, Tuned]
    winner: Candidate
    model: RiskModel
    test_share: float
    """Of the patients, in each inner fold."""


def search(
    problems: Sequence[TrainingSet],
    compared: Sequence[bool],
    listener: Listener,
    scheduler: str | None,
) -> list[SearchResult]:
    """The `compared` problems also score the entries that are shown but can never be chosen."""

    def run(stage: str, units: Sequence[dict[Key, Callable[[], Value]]]) -> list[dict[Key, Value]]:
        every = [unit for own in units for unit in own.values()]
        results = iter(run_all(every, stage, listener, scheduler))
        return [{key: next(results) for key in own} for own in units]

    subsets = run("Selecting features", [_selection_runs(problem) for problem in problems])
    ranking = [partial(_rank, *given) for given in zip(problems, subsets, strict=True)]
    selected = run_all(ranking, "Ranking features", listener, scheduler)
    entries = run("Tuning the classifiers", list(map(_entries, problems, selected, compared)))
    fitting = [partial(_finish, *given) for given in zip(problems, selected, entries, strict=True)]
    return run_all(fitting, "Fitting the models", listener, scheduler)


def _selection_runs(problem: TrainingSet) -> dict[tuple[int, bool], Callable[[], Ints]]:
    return {
        (run, backward): partial(_select, problem, run, backward)
        for run in range(problem.protocol.runs)
        for backward in (False, True)
    }


def _select(problem: TrainingSet, run: int, backward: bool) -> Ints:
    x, y = problem.labelled_in(run % len(problem.held_out) if problem.protocol.nested else None)
    return floating_selection.select(
        x, y, backward, problem.protocol, [problem.seed, run, backward]
    )


def _rank(problem: TrainingSet, subsets: dict[tuple[int, bool], Ints]) -> Selected:
    folds = len(problem.held_out)
    forward, backward = (
        floating_selection.frequencies(
            [s for key, s in subsets.items() if key[1] == way], len(problem.names)
        )
        for way in (False, True)
    )
    overall = floating_selection.ranking(list(subsets.values()), *problem.labelled_in())
    by_fold = np.tile(overall, (folds, 1))
    if problem.protocol.nested:
        for fold in range(folds):
            own = [subset for (run, _), subset in subsets.items() if run % folds == fold]
            by_fold[fold] = floating_selection.ranking(own, *problem.labelled_in(fold))
    most = min(np.count_nonzero(forward + backward), problem.protocol.most_features or len(overall))
    size = floating_selection.best_size(problem.folds(by_fold[:, :most]))
    return Selected(forward, backward, overall[:size], by_fold[:, :size])


def _entries(
    problem: TrainingSet, selected: Selected, compared: bool
) -> dict[Candidate, Callable[[], Tuned]]:
    kinds = [(False, True)] * (compared and not problem.protocol.nested)  # the longest first
    kinds += [(True, True)] + [(True, False), (False, False)] * compared
    entries = [Candidate(classifier, *kind) for kind in kinds for classifier in CLASSIFIERS]
    entries += [COX] * problem.protocol.nested
    return {entry: partial(_score, problem, selected, entry) for entry in entries}


def _score(problem: TrainingSet, selected: Selected, entry: Candidate) -> Tuned:
    if entry == COX:
        return _tune_cox(problem)
    folds = problem.folds(selected.by_fold if entry.selected else None)
    if entry.tuned:
        return tune(entry.classifier, folds, problem.protocol, problem.seed)
    return score_untuned(entry.classifier, folds)


def _tune_cox(problem: TrainingSet) -> Tuned:
    """By cross-validated partial likelihood, which is steadier than the AUROC."""
    x, outcome, held_out = problem.x, problem.outcome, problem.held_out
    grid = {penalty: cox.strengths(x, outcome, penalty) for penalty in cox.PENALTIES}
    settings = [{"penalty": p, "strength": float(s)} for p, path in grid.items() for s in path]
    likelihood, aurocs = np.zeros(len(settings)), []
    for fold, test in enumerate(held_out):
        checkpoint(fold / len(held_out))
        paths = [cox.path(x[~test], outcome[~test], *penalty) for penalty in grid.items()]
        scores = x @ np.vstack(paths).T
        likelihood += cox.log_likelihoods(scores, outcome)
        likelihood -= cox.log_likelihoods(scores[~test], outcome[~test])
        rows = test & problem.labelled
        y = np.tile(problem.y[rows], (len(settings), 1))
        aurocs.append(fold_aurocs(scores[rows].T.copy(), y, np.zeros(len(y), np.int64)))
    best = int(likelihood.argmax())
    return Tuned(settings[best], np.array(aurocs)[:, best])


def _finish(
    problem: TrainingSet, selected: Selected, entries: dict[Candidate, Tuned]
) -> SearchResult:
    contenders = [Candidate(classifier, selected=True, tuned=True) for classifier in CLASSIFIERS]
    winner = max(contenders, key=lambda entry: entries[entry].scores.mean())
    if COX in entries:
        # The best of six tuned classifiers is partly the luckiest, so it has to win clearly.
        lead = entries[winner].scores - entries[COX].scores
        if lead.mean() <= corrected_error(lead, problem.held_out.mean()):
            winner = COX
    choice = winner.classifier, entries[winner].settings
    model = fit_risk_model(problem, *choice, selected.features, selected.by_fold)
    return SearchResult(selected, entries, winner, model, problem.held_out.mean())
