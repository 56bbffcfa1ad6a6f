"""The job that fits a risk model to a table, and tests it on patients it has not seen."""

from napari_tsor.crc.budget import BUDGETS
from napari_tsor.crc.config import CrcFitConfig
from napari_tsor.crc.model.fit_result import CrcResult
from napari_tsor.crc.report.write import check_output, save_results
from napari_tsor.crc.table.cohort import load_cohort
from napari_tsor.crc.wording import horizon_counts
from napari_tsor.progress import Listener, Notice, Progress, ignore


def crc_fit(config: CrcFitConfig, listener: Listener = ignore) -> CrcResult:
    """Fit a risk model to a table of patients, and test it on patients that it has not seen.

    Features are selected, and a model is tuned, fitted and tested, at each horizon. The same
    table and seed give the same result.

    Parameters
    ----------
    config : CrcFitConfig
        The table, what its columns mean, the horizons and the preset.
    listener : callable, optional
        Receives each `Progress` and `Notice`. It may raise `CancelledError` to stop the job.

    Returns
    -------
    CrcResult
        Its `metrics` hold the verdict and figures at each horizon, its `patients` each held-out
        risk, and its `model` the final model. If `config.out` is set, these are written there
        with a report.

    Raises
    ------
    TsorError
        If the table cannot be used, or if results exist and `config.overwrite` is not set.
    """
    if config.out:
        check_output(config.out, config.overwrite)
    cohort = load_cohort(config, listener)
    columns = (f'{role} "{name}"' for role, name in cohort.roles.items() if name)
    counts = (horizon_counts(cohort.outcome, horizon) for horizon in config.horizons)
    for line in (f"Columns: {', '.join(columns)}.", *cohort.counts(), *counts, *cohort.warnings):
        listener(Notice(line))
    listener(Progress("Preparing the search"))

    # This is slow to load, so a faulty table is reported first.
    from napari_tsor.crc.validation.study import run_study

    result = run_study(cohort, config, BUDGETS[config.preset], listener)
    if config.out:
        save_results(result, config.out, config.overwrite, listener)
    return result
