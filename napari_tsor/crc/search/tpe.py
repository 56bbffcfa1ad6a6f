"""Tuning one classifier with the tree-structured Parzen estimator."""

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
"""After so many batches of folds, a trial outside the best third so far is stopped."""

optuna.logging.set_verbosity(optuna.logging.WARNING)


@dataclass(frozen=True)
class Tuned:
    settings: Settings
    scores: Floats
    """The AUROC of each fold."""
    trials: int = 0
    stopped: int = 0


def score_untuned(classifier: str, folds: Folds) -> Tuned:
    settings = untuned(classifier, folds.x.shape[1])
    scores = [fold_scores(classifier, settings, batch) for batch in folds.batches(_BATCH)]
    return Tuned(settings, np.concatenate(scores))


def tune(classifier: str, folds: Folds, protocol: SearchBudget, seed: int) -> Tuned:
    if classifier == "NB":  # Table 6 gives it nothing to tune
        return score_untuned(classifier, folds)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=min(20, protocol.trials // 2)
        ),
        pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3),
    )
    batches = list(folds.batches(_BATCH))
    limits = folds.x.shape[1], int(folds.training.min()), protocol.most_trees
    seen: dict[str, list[Floats]] = {}
    finished = []
    for number in range(protocol.trials):
        trial = study.ask()
        settings = suggest(classifier, trial, *limits)
        scores = seen.setdefault(repr(settings), [])
        for done, batch in enumerate(batches, 1):
            checkpoint(number / protocol.trials)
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
    return Tuned(*best, trials=protocol.trials, stopped=protocol.trials - len(finished))
