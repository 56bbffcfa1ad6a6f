"""The outer split: the paper's 70/30 split, or the folds of nested cross-validation."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_tsor.crc.budget import SearchBudget
from napari_tsor.crc.config import CrcFitConfig
from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.search.folds import deal
from napari_tsor.crc.table.cohort import PatientCohort
from napari_tsor.crc.table.columns import surely_names_patients
from napari_tsor.crc.types import Ints, Mask
from napari_tsor.crc.validation.row_groups import group_rows
from napari_tsor.crc.wording import too_few
from napari_tsor.errors import TableError

FEWEST_TO_FIT, FEWEST_IN_SPLIT = 10, 5
PAPER_MOST_PATIENTS, PAPER_MOST_FEATURES = 1000, 400
_PAPER_FOLDS, _PAPER_TEST_FOLDS = 10, 3
_LARGE_COHORT, _FOLDS_IN_LARGE_COHORT = 600, 5


@dataclass(frozen=True)
class Design:
    """Which patients are held out, and in which fold."""

    folds: Ints
    """The outer fold that holds each patient out, or -1 for one who is never held out."""
    tested: Mask
    """The patients whose held-out predictions are judged."""
    groups: Ints
    """Each row's group. A group may be one patient, so no split divides it."""
    nested: bool
    stage_ii_only: bool

    @classmethod
    def draw(cls, cohort: PatientCohort, config: CrcFitConfig, budget: SearchBudget) -> Self:
        """Draw the folds at random, with a like mix of outcomes in each."""
        _check_request(cohort, config, budget)
        outcome = cohort.outcome
        as_in_paper = config.test_on is None and not budget.nested and "stage" in cohort.clinical
        stage_ii_only = as_in_paper or config.test_on == "stage-ii"
        eligible = cohort.clinical["stage"] == 2 if stage_ii_only else np.ones(len(outcome), bool)
        groups = _groups(cohort, eligible, config, budget)
        first_rows = np.unique(groups, return_index=True)[1]
        count = _fold_count(len(outcome), budget)

        # Dealing groups with like outcomes to different folds balances every horizon at once.
        rng = np.random.default_rng(config.seed)
        keys = [key[first_rows] for key in (outcome.years, ~outcome.event, ~eligible)]
        order = np.lexsort((rng.random(len(first_rows)), *keys))
        folds = deal(np.argsort(order) // count, count, rng)[groups]
        if not budget.nested:
            folds = np.where(eligible & (folds < _PAPER_TEST_FOLDS), 0, -1)
        return cls(folds, eligible & (folds >= 0), groups, budget.nested, stage_ii_only)

    def training_sets(self) -> list[Mask]:
        """Return the training patients of each outer fold. The last set is the final model's."""
        sets = [self.folds != fold for fold in range(self.folds.max() + 1)]
        if self.nested:
            sets.append(np.ones(len(self.folds), bool))
        return sets

    def shortfall(self, outcome: Outcome, horizon: float) -> list[str]:
        """Return the verdict if there are too few events or survivors, and otherwise nothing."""
        among = "stage II patients" if self.stage_ii_only else "patients"
        checks = [(outcome, FEWEST_TO_FIT, "all patients")]
        if self.nested:
            checks.append((outcome[self.tested], FEWEST_TO_FIT, f"the {among}"))
        else:
            checks.append((outcome[self.tested], FEWEST_IN_SPLIT, f"the held-out {among}"))
        for patients, needed, name in checks:
            events, survivors = _events_and_survivors(patients, horizon)
            if min(events, survivors) < needed:
                return too_few(horizon, events, survivors, needed, name)
        return []


def _check_request(cohort: PatientCohort, config: CrcFitConfig, budget: SearchBudget) -> None:
    is_large = len(cohort.ids) > PAPER_MOST_PATIENTS or len(cohort.features) > PAPER_MOST_FEATURES
    if is_large and not budget.nested:
        raise TableError(
            f"The paper's protocol would take too long: it is limited to "
            f"{PAPER_MOST_PATIENTS:,} patients and {PAPER_MOST_FEATURES} features."
        )
    if config.test_on == "stage-ii" and "stage" not in cohort.clinical:
        raise TableError("To test on stage II alone, choose the stage column (--stage).")


def _groups(
    cohort: PatientCohort, eligible: Mask, config: CrcFitConfig, budget: SearchBudget
) -> Ints:
    if surely_names_patients(cohort.roles["patient"] or ""):
        return np.arange(len(cohort.ids))
    horizons = [
        horizon
        for horizon in config.horizons
        if min(_events_and_survivors(cohort.outcome, horizon)) >= FEWEST_TO_FIT
    ]
    # A single split needs smaller groups, to come close to 30% of the events.
    largest_share = 1 / 3 if budget.nested else 1 / _PAPER_FOLDS
    return group_rows(cohort.x, cohort.outcome, eligible, horizons, largest_share)


def _fold_count(patients: int, budget: SearchBudget) -> int:
    if not budget.nested:
        return _PAPER_FOLDS
    if patients > _LARGE_COHORT:
        return min(budget.outer_folds, _FOLDS_IN_LARGE_COHORT)
    return budget.outer_folds


def _events_and_survivors(outcome: Outcome, horizon: float) -> tuple[int, int]:
    events = outcome.event_by(horizon)
    return int(events.sum()), int(np.sum(~events & (outcome.years >= horizon)))
