"""Writes a fit's results into a folder."""

import re
from contextlib import suppress
from pathlib import Path

from napari_tsor.crc.model.files import save_model
from napari_tsor.crc.model.fit_result import CrcResult
from napari_tsor.crc.model.patient_risk import write_predictions
from napari_tsor.crc.results import Metrics
from napari_tsor.progress import Listener, Progress, ignore
from napari_tsor.storage import prepare_output, replacing_files, write_file

METRICS_FILE, PREDICTIONS_FILE, REPORT_FILE = "metrics.json", "predictions.csv", "report.html"
MODEL_FOLDER, FIGURES_FOLDER = "model", "figures"
FORMATS = ("png", "svg", "pdf")
_JOB = "crc-fit"


def check_output(out: Path, overwrite: bool) -> None:
    """Raise an error if `out` cannot take the results, or holds some and `overwrite` is false."""
    for name in (METRICS_FILE, PREDICTIONS_FILE, REPORT_FILE, FIGURES_FOLDER, MODEL_FOLDER):
        prepare_output(out / name, overwrite=overwrite)


def save_results(
    result: CrcResult, out: Path, overwrite: bool = False, listener: Listener = ignore
) -> Path:
    """Write the model, metrics, predictions, figures and report, and return the report's path."""
    from napari_tsor.crc.report.figures import charts
    from napari_tsor.crc.report.page import write_report
    from napari_tsor.reports.figures import render

    check_output(out, overwrite)
    metrics = result.metrics
    pictures: dict[str, list[tuple[str, bytes]]] = {key: [] for key in metrics.horizons}
    wanted = [(key, chart) for key, h in metrics.horizons.items() for chart in charts(metrics, h)]
    unlisted = _unlisted_figures(out)
    with replacing_files(out, _JOB, overwrite=overwrite) as draft:
        for done, (key, chart) in enumerate(wanted):
            listener(Progress("Drawing the figures", done, len(wanted)))
            drawn = {kind: render(chart.draw, kind) for kind in FORMATS}
            for kind, content in drawn.items():
                write_file(draft / _figure_file(key, chart.name, kind), content)
                unlisted.discard(_figure_file(key, chart.name, kind))
            pictures[key].append((f"{chart.name}. {chart.caption}", drawn["png"]))
        write_predictions(
            draft / PREDICTIONS_FILE, result.patients, list(pictures), metrics.simulated
        )
        save_model(result.model, draft / MODEL_FOLDER)
        write_report(draft / REPORT_FILE, metrics, pictures)
        write_file(draft / METRICS_FILE, metrics.model_dump_json(indent=1).encode())
    for name in unlisted:
        with suppress(OSError):  # the new results are whole, so this is no reason to fail
            (out / name).unlink()
    return out / REPORT_FILE


def _figure_file(horizon: str, chart: str, kind: str) -> str:
    return f"{FIGURES_FOLDER}/{horizon}y-{re.sub('[^a-z]+', '-', chart.lower())}.{kind}"


def _unlisted_figures(out: Path) -> set[str]:
    """Return the figures of results from 0.2.0 or earlier, which kept no list of their files."""
    from napari_tsor.crc.report.figures import charts

    if any(out.glob(f".{_JOB}-*")):
        return set()
    try:
        metrics = Metrics.model_validate_json((out / METRICS_FILE).read_bytes())
        finished = (out / METRICS_FILE).stat().st_mtime
    except (OSError, ValueError):
        return set()
    names = (
        _figure_file(key, chart.name, kind)
        for key, horizon in metrics.horizons.items()
        if re.fullmatch(r"[\d.]+", key)
        for chart in charts(metrics, horizon)
        for kind in FORMATS
    )
    # The metrics were written last, so a newer figure is one that somebody has edited.
    return {n for n in names if (out / n).is_file() and (out / n).stat().st_mtime <= finished}
