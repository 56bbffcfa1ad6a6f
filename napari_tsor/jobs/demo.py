"""The demo job: generate phantoms, train a model on them once, and keep it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from napari_tsor.errors import ModelError
from napari_tsor.progress import Event, Listener, Progress, ignore
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.gleason import GRADES
from napari_tsor.prostate.model_card import CARD_FILE, ENCODER_FILE, HEAD_FILE, check_files
from napari_tsor.samples.biopsies import FEATURED_GRADE, sample_slide
from napari_tsor.samples.phantom import make_phantom, write_phantom
from napari_tsor.storage import data_dir
from napari_tsor.tables import write_csv

TRAINING_SEEDS = range(100, 114)


@dataclass(frozen=True)
class Demo:
    """The demo's files.

    Attributes
    ----------
    model : Path
        The folder of the model, which was trained on synthetic slides.
    slide : Path
        A sample slide to open first. Its folder holds one of each grade.
    """

    model: Path
    slide: Path


def prepare_demo(listener: Listener = ignore) -> Demo:
    """Generate the demo's synthetic slides and train its model, unless they exist already.

    The first call takes a minute or two, and downloads the encoder if it is not on this computer.

    Parameters
    ----------
    listener : callable, optional
        Receives each `Progress`. It may raise `CancelledError` to stop the job.

    Returns
    -------
    Demo
        The paths of the `model` and of a sample `slide`.
    """
    folder = data_dir() / "demo"
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "preparing")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            listener(Progress("Waiting for another window that is preparing the demo"))
    try:
        slides = [sample_slide(grade) for grade in GRADES]
        if not _is_whole(folder / "model"):
            _train(folder, listener)
    finally:
        lock.release()
    return Demo(folder / "model", slides[FEATURED_GRADE])


def _is_whole(model: Path) -> bool:
    with suppress(ModelError):
        check_files(model)
        return True
    return False


def _train(folder: Path, listener: Listener) -> None:
    phantoms = folder / "training-slides"

    def report(event: Event) -> None:
        # The cohort's summary means nothing to someone who supplied no cohort.
        if isinstance(event, Progress):
            listener(Progress(f"Demo model: {event.stage}", event.done, event.total))

    def generate(wanted: tuple[int, int]) -> dict[str, object]:
        name = "synthetic-isup{}-seed{}".format(*wanted)
        write_phantom(make_phantom(*wanted), phantoms / f"{name}.tiff")
        return {"slide": name, "isup": wanted[0]}

    wanted = [(grade, seed) for grade in GRADES for seed in TRAINING_SEEDS]
    rows: list[dict[str, object]] = []
    pool = ThreadPoolExecutor(2)
    try:
        for row in pool.map(generate, wanted):
            rows.append(row)
            report(Progress("Generating synthetic biopsies", len(rows), len(wanted)))
    finally:
        pool.shutdown(cancel_futures=True)
    labels = phantoms / "synthetic-labels.csv"
    write_csv(labels, ["slide", "isup"], rows)

    # This imports torch, which a kept model never needs.
    from napari_tsor.prostate.training.job import train

    for damaged in (ENCODER_FILE, HEAD_FILE, CARD_FILE):
        (folder / "model" / damaged).unlink(missing_ok=True)
    name = "Demo model (synthetic)"
    config = TrainConfig(
        slides=phantoms, labels=labels, out=folder, name=name, views=2, overwrite=True
    )
    train(config, report)
    for file in (labels, *(phantoms / f"{row['slide']}.tiff" for row in rows)):
        file.unlink()
    with suppress(OSError):  # it holds someone else's file
        phantoms.rmdir()
