"""The paper's Table 4: held-out predictions at one horizon, beside the clinical factors.

Calibration, the results within each stage and the adjusted hazard ratio are not in the paper.
"""

from typing import Any

import numpy as np
from scipy import stats

from napari_tsor.crc.results import Calibration, Performance, Split, WithinStage
from napari_tsor.crc.table.clinical import FACTORS, ROMAN
from napari_tsor.crc.table.cohort import PatientCohort
from napari_tsor.crc.types import Floats, Mask
from napari_tsor.crc.validation import survival
from napari_tsor.crc.validation.permutation import Chance
from napari_tsor.crc.validation.roc import concordance, estimate, roc_curve, sample_counts, share
from napari_tsor.crc.wording import MODEL, RISK_GROUPS, SAME_STAGE
from napari_tsor.stats import ordered_pairs, ratio, weighted_auc

FEWEST = 5
"""A subgroup gets an AUROC only if it has this many events, and as many survivors."""


class HorizonEvaluator:
    """Measures the predictions at one horizon. Its arrays cover the tested patients alone."""

    def __init__(
        self,
        cohort: PatientCohort,
        tested: Mask,
        horizon: float,
        percentiles: Floats,
        chance: Chance,
        seed: int,
    ) -> None:
        self.horizon, self.scores, self.chance = horizon, percentiles, chance
        self.outcome = cohort.outcome[tested]
        self.clinical = {role: ranks[tested] for role, ranks in cohort.clinical.items()}
        self.adjustments = {name: terms[tested] for name, terms in cohort.adjustments.items()}
        self.y, self.known = self.outcome.event_by(horizon), self.outcome.known_at(horizon)
        self.counts = sample_counts(len(self.y), np.random.default_rng(seed))
        self.weights = self.counts * self.outcome.weights(horizon)
        aurocs = weighted_auc(self.scores, self.y, self.weights)
        self.auroc = estimate(aurocs)
        self.p = chance.auroc_p(aurocs[0], self.y, self.weights[0])
        self.has_signal = self.auroc.is_above(0.5) and self.p < 0.05

    def figures(self, given: tuple[Floats, Mask] | None, nested: bool) -> dict[str, Any]:
        """Return the measured fields of `HorizonMetrics`.

        `given` holds the risks and who is at high risk, or is None if no risks were given.
        """
        risks, high = given or (None, None)
        everyone = np.ones(len(self.y), bool)
        factors = self._comparable_factors()
        splits = [self._clinical_split(role, rows) for role, rows in factors.items()]
        whole = survival.kaplan_meier("All", self.outcome, self.horizon)
        splits.insert(0, Split(name="All patients", curves=[whole]))
        fields = {
            "auroc": self.auroc.value,
            "auroc_unweighted": float(weighted_auc(self.scores, self.y, self.known.astype(float))),
            "permutation_p": self.p,
            "cohort_risk": self.outcome.incidence(self.horizon),
            "model": self._performance(MODEL, self.scores, high, everyone),
            "comparators": [self._comparator(role, rows) for role, rows in factors.items()],
            "concordance": estimate(
                concordance(self.scores, self.outcome.until(self.horizon), self.counts)
            ),
            "within_stage": self._within_stage() if "stage" in factors else [],
            "splits": splits,
        }
        if risks is None or high is None:
            return fields
        shown = self.outcome.until(self.horizon)
        splits[0] = survival.split("Risk group", RISK_GROUPS, high, self.outcome, self.horizon)
        if nested and splits[0].log_rank_p is not None:
            p = self.chance.log_rank_p(high, shown)
            splits[0] = splits[0].model_copy(update={"log_rank_p": p, "by_permutation": True})
        varying = {
            name: terms
            for name, terms in self.adjustments.items()
            if len(np.unique(terms[np.isfinite(terms)])) > 1
        }
        adjusted = survival.hazard_ratio(high, list(varying.values()), shown) if varying else None
        return fields | {
            "adjusted_for": list(varying),
            "adjusted_hazard_ratio": adjusted,
            "calibration": self._calibration(risks),
        }

    def _comparable_factors(self) -> dict[str, Mask]:
        """Return the clinical factors that vary among enough patients, each with who has it."""
        factors = {}
        for role, ranks in self.clinical.items():
            rows = np.isfinite(ranks)
            if self._enough(rows) and np.ptp(ranks[rows & self.known]) > 0:
                factors[role] = rows
        return factors

    def _enough(self, rows: Mask) -> bool:
        return bool(min(np.sum(rows & self.y), np.sum(rows & self.known & ~self.y)) >= FEWEST)

    def _performance(self, name: str, scores: Floats, high: Mask | None, rows: Mask) -> Performance:
        scores, y, weights = scores[rows], self.y[rows], self.weights[:, rows]
        rates: dict[str, Any] = {}
        if high is not None:
            right = high[rows] == y
            among = {"sensitivity": y, "specificity": ~y, "accuracy": np.ones_like(y)}
            rates = {rate: estimate(share(right, group, weights)) for rate, group in among.items()}
        return Performance(
            name=name,
            n=int(self.known[rows].sum()),
            auroc=estimate(weighted_auc(scores, y, weights)),
            roc=roc_curve(scores, y, weights[0]),
            **rates,
        )

    def _comparator(self, role: str, rows: Mask) -> Performance:
        """Return a clinical factor's performance, and the model's lead over it."""
        factor, ranks = FACTORS[role], self.clinical[role]
        y, weights = self.y[rows], self.weights[:, rows]
        lead = weighted_auc(self.scores[rows], y, weights) - weighted_auc(ranks[rows], y, weights)
        p = 2 * stats.norm.sf(abs(lead[0]) / max(np.nanstd(lead), 1e-12))
        performance = self._performance(factor.name, ranks, ranks >= factor.high_from, rows)
        return performance.model_copy(
            update={"model_lead": estimate(lead), "model_lead_p": float(p)}
        )

    def _clinical_split(self, role: str, rows: Mask) -> Split:
        factor = FACTORS[role]
        high = self.clinical[role][rows] >= factor.high_from
        return survival.split(factor.name, factor.groups, high, self.outcome[rows], self.horizon)

    def _within_stage(self) -> list[WithinStage]:
        """Return the AUROC in each stage, and last that of all pairs who share a stage."""
        stages = self.clinical["stage"]
        groups = {f"Stage {ROMAN[int(s)]}": stages == s for s in np.unique(stages[stages >= 0])}
        pairs = {
            name: np.array(ordered_pairs(self.scores[rows], self.y[rows], self.weights[:, rows]))
            for name, rows in groups.items()
        }
        pairs[SAME_STAGE] = np.sum(list(pairs.values()), axis=0)
        groups[SAME_STAGE] = stages >= 0
        found = []
        for name, rows in groups.items():
            ordered, total = pairs[name]
            auroc = None
            if self._enough(rows) and total[0] > 0:
                auroc = estimate(ratio(ordered, total))
            known, events = int(self.known[rows].sum()), int(self.y[rows].sum())
            found.append(WithinStage(stage=name, n=known, events=events, auroc=auroc))
        return found

    def _calibration(self, risks: Floats) -> Calibration:
        group_count = 5 if len(risks) >= 100 else 3
        edges = np.quantile(risks, np.linspace(0, 1, group_count + 1)[1:-1])
        bins = np.searchsorted(edges, risks)
        groups = []
        for number in np.unique(bins[self.known]):
            rows = bins == number
            groups.append((risks[rows].mean(), estimate(share(self.y, rows, self.weights))))
        weights, average = self.weights[0], self.outcome.incidence(self.horizon)
        return Calibration(
            groups=groups,
            brier=np.average((self.y - risks) ** 2, weights=weights),
            brier_without_features=np.average((self.y - average) ** 2, weights=weights),
        )
