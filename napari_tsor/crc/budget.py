"""How much searching each preset does. The `paper` preset has the paper's own numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchBudget:
    """The size of a search."""

    nested: bool
    """Whether every patient is tested by cross-validation, and a set of features is scored only on
    folds that did not choose it. If not, as in the paper: one 70/30 split, and one set for all."""
    folds: int
    """The number of inner folds."""
    repeats: int
    """How often the inner folds are drawn."""
    trials: int
    """The number of tuning trials for each classifier."""
    runs: int
    """The number of runs of floating selection in each direction."""
    most_trees: int
    """The most trees that a random forest is tried with."""
    shortlist: int | None = None
    """Selection starts from this many features, the strongest when taken singly."""
    most_features: int | None = None
    """Selection keeps at most this many features."""
    most_patients: int | None = None
    """The classifiers are tuned on a sample of this size. The final model learns from all."""
    outer_folds: int = 10
    """The number of outer folds of a nested search."""


BUDGETS = {
    "paper": SearchBudget(nested=False, folds=10, repeats=20, trials=500, runs=20, most_trees=1000),
    "default": SearchBudget(
        nested=True,
        folds=5,
        repeats=2,
        trials=16,
        runs=10,
        most_trees=100,
        shortlist=24,
        most_features=10,
        most_patients=300,
    ),
}
