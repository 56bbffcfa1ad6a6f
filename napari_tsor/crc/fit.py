"""The job that fits a risk model to a table, and tests it on patients it has not seen."""

from napari_tsor.crc.budget import BUDGETS
from napari_tsor.crc.config import CrcFitConfig
from napari_tsor.crc.model.fit_result import CrcResult
from napari_tsor.crc.report.write import check_output, save_results
from napari_tsor.crc.table.cohort import load_cohort
from napari_tsor.crc.wording import horizon_counts
from napari_tsor.progress import Listener, Notice, Progress, ignore


def crc_fit(config: CrcFitConfig, listener: Listener = ignore) -> CrcResult:
    """Select, tune, fit and test at each horizon. The same seed gives the same result."""
    if config.out:
        check_output(config.out, config.overwrite)
    cohort = load_cohort(config, listener)
    columns = (f'{role} "{name}"' for role, name in cohort.roles.items() if name)
    counts = (horizon_counts(cohort.outcome, horizon) for horizon in config.horizons)
    for line in (f"Columns: {', '.join(columns)}.", *cohort.counts(), *counts, *cohort.warnings):
        listener(Notice(line))
    listener(Progress("Preparing the search"))

    from napari_tsor.crc.validation.study import (
        run_study,  # slow to load, so a faulty table is told first
    )

    result = run_study(cohort, config, BUDGETS[config.preset], listener)
    if config.out:
        save_results(result, config.out, config.overwrite, listener)
    return result
