"""The paper's ablation study, Tables 2 and 3, on the user's own slides."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from napari_tsor.errors import TsorError
from napari_tsor.progress import Event, Listener, Notice, Progress, ignore
from napari_tsor.prostate.cohorts.cohort import load_cohort
from napari_tsor.prostate.config import AblationConfig, EvaluateConfig, TrainConfig
from napari_tsor.prostate.evaluation.job import evaluate
from napari_tsor.prostate.evaluation.results import METRIC_NAMES, REPORT_FILE, Evaluation
from napari_tsor.prostate.training.cohort import training_cohort
from napari_tsor.prostate.training.engine.ddp import is_follower
from napari_tsor.prostate.training.job import train
from napari_tsor.prostate.training.module_record import module_folder, read_record
from napari_tsor.prostate.training.run_folder import SPLIT_FILE, Run
from napari_tsor.reports.page import Section, write_page
from napari_tsor.tables import write_csv

Table = list[list[object]]

VARIANTS = {
    "no-ssl-cross-entropy": "No SSL, cross-entropy",
    "no-ssl": "No SSL, ordinal",
    "no-stain-loss": "SSL without stain loss, ordinal",
    "full": "SSL with stain loss, ordinal",
}
_DETECTION = ("detection_accuracy", "detection_f1", "detection_auc")


def ablate(config: AblationConfig, listener: Listener = ignore) -> dict[str, Table]:
    """Train the four variants of the paper's ablation, and compare them on the test slides.

    What is finished is kept, so the same call goes on after a stop.

    Parameters
    ----------
    config : AblationConfig
        The training settings, and optionally a second test set.
    listener : callable, optional
        Receives each `Progress` and `Notice`. It can raise `CancelledError` to stop the study.

    Returns
    -------
    dict of str to list of lists
        The rows of "table2" (detection) and "table3" (grading). Each has its header first.
    """
    base = config.training
    _check(config)
    full = base.out / "full"
    steps: list[tuple[str, dict[str, Any]]] = [
        ("full", {}),
        ("no-stain-loss", {"module": 2, "start_from": full, "stain_weight": 0.0}),
        ("no-stain-loss", {"module": 3}),
        ("no-ssl", {"module": 3, "alone": True}),
        ("no-ssl-cross-entropy", {"module": 3, "alone": True, "loss": "cross-entropy"}),
    ]
    for name, changes in steps:
        own = {"out": base.out / name, "name": VARIANTS[name], "preset": "paper"}
        listener(Notice(f"Variant: {VARIANTS[name]}"))
        train(base.model_copy(update=own | changes), _titled(name, listener), keep_finished=True)

    models = [Run(base.out / name).model for name in VARIANTS]
    shared = base.model_dump(include={"mpp", "force_mpp", "device", "full_precision", "scheduler"})
    test_sets = {"test": (base.slides, full / SPLIT_FILE)}
    if config.external_slides:
        test_sets["external"] = (config.external_slides, config.external_labels)  # type: ignore[assignment]
    evaluations = {}
    for name, (slides, labels) in test_sets.items():
        places: dict[str, Any] = {
            "slides": slides,
            "labels": labels,
            "out": base.out / f"evaluation-{name}",
        }
        scoring = EvaluateConfig(models=models, overwrite=True, **places, **shared)
        evaluations[name] = evaluate(scoring, listener)
    return _write_tables(base, evaluations)


def _check(config: AblationConfig) -> None:
    """Raise now any error that would otherwise come after days of training."""
    base = config.training
    if base.preset != "paper" or base.module or base.loss or base.start_from or base.evaluate:
        raise TsorError("The ablation runs the paper preset's whole chain, with both losses.")
    if is_follower():
        raise TsorError("The ablation runs on one computer. For several GPUs, use --processes.")
    if not any(slide.split == "test" for slide in training_cohort(base, ignore).slides):
        raise TsorError("There is nothing to evaluate on: no row of the table is marked test.")
    if config.external_slides:
        external = load_cohort(config.external_slides, config.external_labels)
        if not external.slides:
            raise TsorError(f"No external slide can be used.\n{external.report()}")


def _titled(name: str, listener: Listener) -> Listener:
    """Return a listener that puts the variant's name before each stage."""

    def report(event: Event) -> None:
        if isinstance(event, Progress):
            event = Progress(f"{name}: {event.stage}", event.done, event.total)
        listener(event)

    return report


def _write_tables(base: TrainConfig, evaluations: Mapping[str, Evaluation]) -> dict[str, Table]:
    def table(variants: range, metrics: tuple[str, ...]) -> Table:
        columns = [(name, metric) for name in evaluations for metric in metrics]
        titles = [f"{METRIC_NAMES[metric]} ({name})" for name, metric in columns]
        rows: Table = [["Variant", *titles]]
        for index in variants:
            figures = [evaluations[name].models[index].metrics[metric] for name, metric in columns]
            rows.append([list(VARIANTS.values())[index], *figures])
        return rows

    tables = {"table2": table(range(1, 4), _DETECTION), "table3": table(range(4), ("kappa",))}
    if len(evaluations) > 1:
        tables["table3"][0].append("Average")
        for index, row in enumerate(tables["table3"][1:]):
            kappas = [one.models[index].metrics["kappa"].value for one in evaluations.values()]
            known = [kappa for kappa in kappas if kappa is not None]
            row.append(f"{sum(known) / len(known):.3f}" if known == kappas else "undefined")
    for name, (header, *rows) in tables.items():
        columns = [*map(str, header), "format_version"]
        cells = (dict(zip(columns, [*map(str, row), 1], strict=True)) for row in rows)
        write_csv(base.out / f"{name}.csv", columns, cells)
    epochs = ", ".join(str(_epochs_run(base.out / "full", module)) for module in (1, 2, 3))
    about = [
        f"Modules 1, 2 and 3 of the full variant ran for {epochs} epochs, with seed {base.seed}. "
        "Brackets give 95% bootstrap intervals; they do not cover the choice of seed.",
        *(f"{name}: {line}" for name, one in evaluations.items() for line in one.coverage()),
    ]
    sections = [
        Section("Training and slides", about),
        Section("Detection (as the paper's Table 2)", table=tables["table2"]),
        Section("Grading (as the paper's Table 3)", table=tables["table3"]),
    ]
    write_page(base.out / REPORT_FILE, "Ablation study", sections)
    return tables


def _epochs_run(run: Path, module: int) -> int:
    record = read_record(module_folder(run, module))
    return len(record.epochs) if record else 0
