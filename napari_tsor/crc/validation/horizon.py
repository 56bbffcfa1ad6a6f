"""Judging held-out predictions at one horizon, beside the clinical factors."""

from typing import Any

import numpy as np
from scipy import stats

from napari_tsor.crc.results import Calibration, Performance, Split, WithinStage
from napari_tsor.crc.table.clinical import FACTORS, ROMAN
from napari_tsor.crc.table.cohort import PatientCohort
from napari_tsor.crc.types import Floats, Mask
from napari_tsor.crc.validation import survival
from napari_tsor.crc.validation.permutation import Chance
from napari_tsor.crc.validation.roc import (
    auroc,
    bootstrap,
    concordance,
    estimate,
    ratio,
    roc,
    share,
    wins,
)
from napari_tsor.crc.wording import MODEL, RISK_GROUPS, SAME_STAGE

FEWEST = 5
"""Events, and survivors, for an AUROC to be given in a subgroup."""


class HorizonEvaluator:
    """Every array here covers the tested patients alone."""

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
        self.counts = bootstrap(len(self.y), np.random.default_rng(seed))
        self.weights = self.counts * self.outcome.weights(horizon)
        self.auroc = estimate(auroc(self.scores, self.y, self.weights))
        self.p = chance.auroc_p(self.auroc.value, self.y, self.weights[0])
        self.has_signal = self.auroc.low > 0.5 and self.p < 0.05

    def figures(self, given: tuple[Floats, Mask] | None, nested: bool) -> dict[str, Any]:
        """Fields of `HorizonMetrics`. `given` is the risks and the high-risk group, if any."""
        risks, high = given or (None, None)
        everyone = np.ones(len(self.y), bool)
        factors = {
            role: rows
            for role, ranks in self.clinical.items()
            if self._enough(rows := np.isfinite(ranks)) and np.ptp(ranks[rows & self.known])
        }
        splits = [self._clinical_split(role, rows) for role, rows in factors.items()]
        whole = survival.kaplan_meier("All", self.outcome, self.horizon)
        splits.insert(0, Split(name="All patients", curves=[whole]))
        fields = {
            "auroc": self.auroc.value,
            "auroc_unweighted": float(auroc(self.scores, self.y, self.known.astype(float))),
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

    def _enough(self, rows: Mask) -> bool:
        return bool(min(np.sum(rows & self.y), np.sum(rows & self.known & ~self.y)) >= FEWEST)

    def _performance(self, name: str, scores: Floats, high: Mask | None, rows: Mask) -> Performance:
        scores, y, weights = scores[rows], self.y[rows], self.weights[:, rows]
        rates: dict[str, Any] = {}
        if high is not None:
            right = high[rows] == y
            among = {"sensitivity": y, "specificity": ~y, "accuracy": y | ~y}
            rates = {rate: estimate(share(right, group, weights)) for rate, group in among.items()}
        return Performance(
            name=name,
            n=int(self.known[rows].sum()),
            auroc=estimate(auroc(scores, y, weights)),
            roc=roc(scores, y, weights[0]),
            **rates,
        )

    def _comparator(self, role: str, rows: Mask) -> Performance:
        factor, ranks = FACTORS[role], self.clinical[role]
        own, model = (
            auroc(s[rows], self.y[rows], self.weights[:, rows]) for s in (ranks, self.scores)
        )
        lead = model - own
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
        """Each stage, and last all pairs of patients who share a stage."""
        stages = self.clinical["stage"]
        groups = {f"Stage {ROMAN[int(s)]}": stages == s for s in np.unique(stages[stages >= 0])}
        pairs = {
            name: np.array(wins(self.scores[rows], self.y[rows], self.weights[:, rows]))
            for name, rows in groups.items()
        }
        pairs[SAME_STAGE], groups[SAME_STAGE] = np.sum(list(pairs.values()), axis=0), stages >= 0
        return [
            WithinStage(
                stage=name,
                n=int(self.known[rows].sum()),
                events=int(self.y[rows].sum()),
                auroc=estimate(ratio(*pairs[name]))
                if self._enough(rows) and pairs[name][1, 0]
                else None,
            )
            for name, rows in groups.items()
        ]

    def _calibration(self, risks: Floats) -> Calibration:
        weights, groups = self.weights[0], []
        edges = np.quantile(risks, np.linspace(0, 1, 6 if len(risks) >= 100 else 4)[1:-1])
        bins = np.searchsorted(edges, risks)
        for rows in (bins == number for number in np.unique(bins[self.known])):
            groups.append((risks[rows].mean(), estimate(share(self.y, rows, self.weights))))
        average = self.outcome.incidence(self.horizon)
        brier, without = (np.average((self.y - r) ** 2, weights=weights) for r in (risks, average))
        return Calibration(groups=groups, brier=brier, brier_without_features=without)
