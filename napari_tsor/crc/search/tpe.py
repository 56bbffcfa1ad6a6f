"""The paper's tuning step: the tree-structured Parzen estimator (TPE), through Optuna.

Stopping a poor trial early is not in the paper.
"""

from dataclasses import dataclass

import numpy as np
import optuna

from napari_tsor.crc.budget import SearchBudget
from napari_tsor.crc.search.classifiers import Settings, fold_scores, suggest, untuned
from napari_tsor.crc.search.folds import Folds
from napari_tsor.crc.search.run_tasks import checkpoint
from napari_tsor.crc.types import Floats

_BATCH = 10
_CHECKS = (1, 3, 9)
"""After this many batches of folds, a trial outside the best third so far is stopped."""


@dataclass(frozen=True)
class Tuned:
    """A classifier's best settings, and how it scored with them."""

    settings: Settings
    scores: Floats
    """The AUROC of each fold."""
    trials: int = 0
    stopped: int = 0
    """How many of the trials were stopped early."""


def score_untuned(classifier: str, folds: Folds) -> Tuned:
    """Score a classifier on every fold with its default settings."""
    settings = untuned(classifier, folds.x.shape[1])
    scores = [fold_scores(classifier, settings, batch) for batch in folds.batches(_BATCH)]
    return Tuned(settings, np.concatenate(scores))


def tune(classifier: str, folds: Folds, budget: SearchBudget, seed: int) -> Tuned:
    """Return the settings with the best mean AUROC among `budget.trials` trials."""
    if classifier == "NB":  # Table 6 gives it nothing to tune
        return score_untuned(classifier, folds)
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # or it would log every trial
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(20, budget.trials // 2)),
        pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3),
    )
    batches = list(folds.batches(_BATCH))
    limits = folds.x.shape[1], int(folds.training.min()), budget.most_trees
    seen: dict[str, list[Floats]] = {}
    finished = []
    for number in range(budget.trials):
        trial = study.ask()
        settings = suggest(classifier, trial, *limits)
        scores = seen.setdefault(repr(settings), [])
        for done, batch in enumerate(batches, 1):
            checkpoint(number / budget.trials)
            if len(scores) < done:
                scores.append(fold_scores(classifier, settings, batch))
            if done in _CHECKS and done < len(batches):
                trial.report(np.concatenate(scores[:done]).mean(), done)
                if trial.should_prune():
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                    break
        else:
            finished.append((settings, np.concatenate(scores)))
            study.tell(trial, finished[-1][1].mean())
    best = max(finished, key=lambda result: result[1].mean())
    return Tuned(*best, trials=budget.trials, stopped=budget.trials - len(finished))
