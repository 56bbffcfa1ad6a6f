"""Who is held out when, and whether a horizon has enough patients to be judged."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_tsor.crc.budget import SearchBudget
from napari_tsor.crc.config import CrcFitConfig
from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.search.folds import deal
from napari_tsor.crc.table.cohort import PatientCohort
from napari_tsor.crc.types import Ints, Mask
from napari_tsor.crc.wording import too_few
from napari_tsor.errors import TableError

FEWEST_TO_FIT, FEWEST_IN_SPLIT = 10, 5
PAPER_MOST_PATIENTS, PAPER_MOST_FEATURES = 1000, 400
_LARGE = 600


@dataclass(frozen=True)
class Design:
    folds: Ints
    """The outer fold that holds each patient out, or -1."""
    tested: Mask
    nested: bool
    stage_ii_only: bool

    @classmethod
    def draw(cls, cohort: PatientCohort, config: CrcFitConfig, protocol: SearchBudget) -> Self:
        outcome, stage = cohort.outcome, cohort.clinical.get("stage")
        if not protocol.nested and (
            len(outcome) > PAPER_MOST_PATIENTS or len(cohort.features) > PAPER_MOST_FEATURES
        ):
            raise TableError(
                f"The paper's protocol would take too long: it is limited to "
                f"{PAPER_MOST_PATIENTS:,} patients and {PAPER_MOST_FEATURES} features."
            )
        if config.test_on == "stage-ii" and stage is None:
            raise TableError("To test on stage II alone, choose the stage column (--stage).")
        as_in_paper = config.test_on is None and not protocol.nested and stage is not None
        stage_ii_only = as_in_paper or config.test_on == "stage-ii"
        eligible = cohort.clinical["stage"] == 2 if stage_ii_only else np.ones(len(outcome), bool)
        count = (
            min(protocol.outer_folds, 5 if len(outcome) > _LARGE else 10) if protocol.nested else 10
        )
        # Dealing patients with like outcomes to different folds balances every horizon at once.
        rng = np.random.default_rng(config.seed)
        order = np.lexsort((rng.random(len(outcome)), outcome.years, ~outcome.event, ~eligible))
        folds = deal(np.argsort(order) // count, count, rng)
        if not protocol.nested:
            folds = np.where(eligible & (folds < 3), 0, -1)
        return cls(folds, eligible & (folds >= 0), protocol.nested, stage_ii_only)

    def training_sets(self) -> list[Mask]:
        """One for each outer fold. The last is the final model's."""
        sets = [self.folds != fold for fold in range(self.folds.max() + 1)]
        return sets + [np.ones(len(self.folds), bool)] * self.nested

    def shortfall(self, outcome: Outcome, horizon: float) -> list[str]:
        """The verdict if there are too few events or survivors, and otherwise nothing."""
        among = f"the {'held-out ' * (not self.nested)}{'stage II ' * self.stage_ii_only}patients"
        checks = (
            (outcome, FEWEST_TO_FIT, "all patients"),
            (outcome[self.tested], FEWEST_TO_FIT if self.nested else FEWEST_IN_SPLIT, among),
        )
        for patients, needed, name in checks:
            events = int(patients.event_by(horizon).sum())
            survivors = int(np.sum(~patients.event_by(horizon) & (patients.years >= horizon)))
            if min(events, survivors) < needed:
                return too_few(horizon, events, survivors, needed, name)
        return []
