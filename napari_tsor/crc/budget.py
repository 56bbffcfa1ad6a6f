"""How much searching each preset does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchBudget:
    nested: bool
    """Test every patient by cross-validation, and score a set of features only on folds that did
    not choose it. Otherwise, as in the paper: one 70/30 split, and one set for all folds."""
    folds: int
    repeats: int
    trials: int
    runs: int
    """Of floating selection, in each direction."""
    most_trees: int
    shortlist: int | None = None
    """Selection starts from this many features, the strongest when taken singly."""
    most_features: int | None = None
    most_patients: int | None = None
    """The classifiers are tuned on a sample of this size. The final model learns from all."""
    outer_folds: int = 10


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
