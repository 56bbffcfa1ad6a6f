"""The paper's search, step by step: select features, tune each classifier, and keep the best.

Many training sets are searched at once. Preferring a Cox model is not in the paper.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from napari_tsor.crc.model.risk_model import RiskModel
from napari_tsor.crc.search import cox, floating_selection
from napari_tsor.crc.search.classifiers import CLASSIFIERS
from napari_tsor.crc.search.corrected_error import corrected_error
from napari_tsor.crc.search.final_fit import fit_risk_model
from napari_tsor.crc.search.run_tasks import run_all
from napari_tsor.crc.search.tpe import Tuned, score_untuned, tune
from napari_tsor.crc.search.training_set import TrainingSet
from napari_tsor.crc.types import Ints
from napari_tsor.progress import Listener

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Candidate:
    """A classifier, with or without feature selection and tuning."""

    classifier: str
    selected: bool
    tuned: bool


COX = Candidate("Cox", selected=True, tuned=True)


@dataclass(frozen=True)
class Selected:
    """The outcome of feature selection in one training set."""

    forward: Ints
    """How many forward runs kept each feature."""
    backward: Ints
    """How many backward runs kept each feature."""
    features: Ints
    """The chosen columns, the most often kept first."""
    by_fold: Ints
    """The columns that each inner fold is scored with."""


@dataclass(frozen=True)
class SearchResult:
    """The outcome of the whole search in one training set."""

    selected: Selected
    entries: dict[Candidate, Tuned]
    winner: Candidate
    model: RiskModel
    test_share: float
    """The share of the patients that an inner fold holds out."""


def search(
    training_sets: Sequence[TrainingSet],
    compared: Sequence[bool],
    listener: Listener,
    scheduler: str | None,
) -> list[SearchResult]:
    """Search each training set, and return its results and its fitted model.

    Where `compared` is true, the candidates that are shown but never chosen are scored too.
    """

    def run(stage: str, units: Sequence[dict[Key, Callable[[], Value]]]) -> list[dict[Key, Value]]:
        every = [unit for own in units for unit in own.values()]
        results = iter(run_all(every, stage, listener, scheduler))
        return [{key: next(results) for key in own} for own in units]

    subsets = run("Selecting features", [_selection_runs(training) for training in training_sets])
    ranking = [partial(_rank, *given) for given in zip(training_sets, subsets, strict=True)]
    selected = run_all(ranking, "Ranking features", listener, scheduler)
    entries = run("Tuning the classifiers", list(map(_entries, training_sets, selected, compared)))
    fitting = [
        partial(_finish, *given) for given in zip(training_sets, selected, entries, strict=True)
    ]
    return run_all(fitting, "Fitting the models", listener, scheduler)


def _selection_runs(training: TrainingSet) -> dict[tuple[int, bool], Callable[[], Ints]]:
    """Return a task for each run of selection, by its number and whether it goes backward."""
    return {
        (run, backward): partial(_select, training, run, backward)
        for run in range(training.budget.runs)
        for backward in (False, True)
    }


def _select(training: TrainingSet, run: int, backward: bool) -> Ints:
    budget = training.budget
    # A nested run sees one inner fold's training patients, so that the fold can score it fairly.
    fold = run % len(training.held_out) if budget.nested else None
    x, y = training.labelled_in(fold)
    return floating_selection.select(x, y, backward, budget, [training.seed, run, backward])


def _rank(training: TrainingSet, subsets: dict[tuple[int, bool], Ints]) -> Selected:
    """Rank the features by how often the runs kept them, and keep the best number (Table 2)."""
    folds = len(training.held_out)
    forward, backward = np.zeros((2, len(training.names)), np.int64)
    for (_, is_backward), subset in subsets.items():
        kept = backward if is_backward else forward
        kept[subset] += 1
    overall = floating_selection.ranking(list(subsets.values()), *training.labelled_in())
    by_fold = np.tile(overall, (folds, 1))
    if training.budget.nested:
        for fold in range(folds):
            own = [subset for (run, _), subset in subsets.items() if run % folds == fold]
            by_fold[fold] = floating_selection.ranking(own, *training.labelled_in(fold))
    most = min(np.count_nonzero(forward + backward), training.budget.most_features or len(overall))
    size = floating_selection.best_size(training.folds(by_fold[:, :most]))
    return Selected(forward, backward, overall[:size], by_fold[:, :size])


def _entries(
    training: TrainingSet, selected: Selected, compared: bool
) -> dict[Candidate, Callable[[], Tuned]]:
    """Return a task that scores each candidate."""
    entries = []
    if compared and not training.budget.nested:
        entries += _classifiers(selected=False, tuned=True)  # the slowest, so they start first
    entries += _classifiers(selected=True, tuned=True)
    if compared:
        entries += _classifiers(selected=True, tuned=False)
        entries += _classifiers(selected=False, tuned=False)
    if training.budget.nested:
        entries.append(COX)
    return {entry: partial(_score, training, selected, entry) for entry in entries}


def _classifiers(*, selected: bool, tuned: bool) -> list[Candidate]:
    return [Candidate(classifier, selected, tuned) for classifier in CLASSIFIERS]


def _score(training: TrainingSet, selected: Selected, entry: Candidate) -> Tuned:
    if entry == COX:
        return cox.tune(training)
    folds = training.folds(selected.by_fold if entry.selected else None)
    if entry.tuned:
        return tune(entry.classifier, folds, training.budget, training.seed)
    return score_untuned(entry.classifier, folds)


def _finish(
    training: TrainingSet, selected: Selected, entries: dict[Candidate, Tuned]
) -> SearchResult:
    """Choose the winning candidate and fit it."""
    contenders = _classifiers(selected=True, tuned=True)
    winner = max(contenders, key=lambda entry: entries[entry].scores.mean())
    if COX in entries:
        # The best of six tuned classifiers is partly the luckiest, so it has to win clearly.
        lead = entries[winner].scores - entries[COX].scores
        if lead.mean() <= corrected_error(lead, training.held_out.mean()):
            winner = COX
    choice = winner.classifier, entries[winner].settings
    model = fit_risk_model(training, *choice, selected.features, selected.by_fold)
    return SearchResult(selected, entries, winner, model, training.held_out.mean())
