"""The folder of a run's results."""

import re
from pathlib import Path

from napari_tsor.crc.assessment import write_predictions
from napari_tsor.crc.model_files import check_replaceable, save_model
from napari_tsor.crc.result import CrcResult
from napari_tsor.progress import Listener, Progress, ignore
from napari_tsor.storage import prepare_output, write_file

METRICS_FILE, PREDICTIONS_FILE, REPORT_FILE = "metrics.json", "predictions.csv", "report.html"
MODEL_FOLDER, FIGURES_FOLDER = "model", "figures"
FORMATS = ("png", "svg", "pdf")
_FIGURE_FILE = re.compile(
    r"[\d.]+y-(roc-curves|kaplan-meier-.*|calibration|feature-frequencies|classifier-comparison)"
)


def check_output(out: Path, overwrite: bool) -> None:
    for name in (METRICS_FILE, PREDICTIONS_FILE, REPORT_FILE, FIGURES_FOLDER):
        prepare_output(out / name, overwrite=overwrite)
    check_replaceable(out / MODEL_FOLDER, overwrite)


def save_results(
    result: CrcResult, out: Path, overwrite: bool = False, listener: Listener = ignore
) -> Path:
    """Write the model, metrics, predictions, figures and report, and return the report's path."""
    from napari_tsor.crc.figures import charts
    from napari_tsor.crc.report import write_report
    from napari_tsor.reports.figures import render

    check_output(out, overwrite)
    metrics = result.metrics
    files: dict[str, bytes] = {}
    pictures: dict[str, list[tuple[str, bytes]]] = {key: [] for key in metrics.horizons}
    wanted = [(key, chart) for key, h in metrics.horizons.items() for chart in charts(metrics, h)]
    # All is drawn before anything is written, so that a cancelled run leaves no mixture.
    for done, (key, chart) in enumerate(wanted):
        listener(Progress("Drawing the figures", done, len(wanted)))
        name = f"{key}y-{re.sub('[^a-z]+', '-', chart.name.lower())}"
        files |= {f"{name}.{kind}": render(chart.draw, kind) for kind in FORMATS}
        pictures[key].append((f"{chart.name}. {chart.caption}", files[f"{name}.png"]))
    write_predictions(out / PREDICTIONS_FILE, result.patients, list(pictures), metrics.simulated)
    save_model(result.model, out / MODEL_FOLDER, overwrite=overwrite)
    for earlier in list((out / FIGURES_FOLDER).glob("*")):
        if _FIGURE_FILE.fullmatch(earlier.stem):
            earlier.unlink()
    for name, content in files.items():
        write_file(out / FIGURES_FOLDER / name, content)
    write_report(out / REPORT_FILE, metrics, pictures)
    write_file(out / METRICS_FILE, metrics.model_dump_json(indent=1).encode())
    return out / REPORT_FILE
