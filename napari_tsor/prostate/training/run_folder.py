"""A training run's folder, through which any process can watch the run and stop it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from napari_tsor.errors import CancelledError, TsorError, describe
from napari_tsor.progress import Event, Listener, Notice, Progress
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.evaluation.results import METRICS_FILE
from napari_tsor.prostate.training.module_record import module_folder, read_record
from napari_tsor.storage import read_versioned, write_file

SPLIT_FILE = "split.csv"
EVALUATION_FOLDER = "evaluation"
LEFT_OUT_FILE = "left-out.csv"
_REPORT_EVERY_S = 0.5
_NOTICES_KEPT = 5

State = Literal["running", "stopped", "interrupted", "failed", "finished"]


class RunSettings(BaseModel):
    """The content of run.json."""

    format_version: Literal[1] = 1
    settings: TrainConfig


class Status(BaseModel):
    """The content of status.json: a run's state and its latest progress."""

    format_version: Literal[1] = 1
    state: State
    stage: str = "Starting"
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    """An estimate of the time left in this stage."""
    notices: list[str] = []
    error: str = ""


@dataclass(frozen=True)
class Run:
    """A training run, which can be watched and stopped from any process.

    Parameters
    ----------
    folder : Path
        The folder that was given to the run as `out`.
    """

    folder: Path

    @property
    def model(self) -> Path:
        """The folder in which the run saves its model."""
        return self.folder / "model"

    @property
    def has_config(self) -> bool:
        return (self.folder / "run.json").is_file()

    def config(self) -> TrainConfig | None:
        """Return the settings that the run was last started with, or None if it never was."""
        if not self.has_config:
            return None
        stored = read_versioned(self.folder / "run.json", RunSettings, TsorError)
        return stored.settings.model_copy(update={"out": self.folder})

    def save_config(self, config: TrainConfig) -> None:
        """Store the settings from which the run can be resumed."""
        # A cluster seldom outlives the run that used it.
        of_this_start = {"overwrite": False, "scheduler": None}
        settings = config.with_absolute_paths().model_copy(update=of_this_start)
        self._write("run.json", RunSettings(settings=settings))

    def status(self) -> Status | None:
        """Return the run's state and progress, or None if it has reported none."""
        # The system lets go of a lock when its process dies, which no file can say for itself.
        is_alive = self.is_running()
        try:
            status = read_versioned(self.folder / "status.json", Status, TsorError)
        except TsorError:
            return Status(state="running") if is_alive else None
        if is_alive != (status.state == "running"):
            status.state = "running" if is_alive else "interrupted"
        return status

    def is_running(self) -> bool:
        """Return whether a process is training in this folder now."""
        if not (self.folder / "lock").exists():
            return False
        try:
            with FileLock(self.folder / "lock", timeout=0):
                return False
        except OSError as error:  # a folder that is read-only cannot be training
            return isinstance(error, Timeout)

    def is_finished(self) -> bool:
        """Return whether all that the stored settings ask for is done."""
        config = self.config()
        if config is None:
            return False
        record = read_record(module_folder(self.folder, config.modules[-1]))
        is_scored = (self.folder / EVALUATION_FOLDER / METRICS_FILE).exists()
        return record is not None and record.finished and (is_scored or not config.evaluate)

    def stop(self) -> None:
        """Ask the run to save a checkpoint and end."""
        (self.folder / "stop").touch()

    def report(self, status: Status) -> None:
        """Write the status file."""
        with suppress(OSError):  # Windows refuses while a reader has the file open
            self._write("status.json", status)

    @contextmanager
    def claim(self, listener: Listener) -> Iterator[Listener]:
        """Hold the run, and yield a listener that also keeps its status file up to date."""
        if isinstance(listener, _Reporter) and listener.run.folder.samefile(self.folder):
            yield listener  # the caller holds it already
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.folder / "lock").acquire(timeout=2)
        except Timeout:
            raise TsorError(f"Another process is already training in {self.folder}.") from None
        with held:
            (self.folder / "stop").unlink(missing_ok=True)
            reporter = _Reporter(self, listener)
            status = reporter.status
            try:
                self.report(status)
                yield reporter
                status.state = "finished"
            except (CancelledError, KeyboardInterrupt):
                status.state = "stopped"
                raise
            except Exception as error:
                status.state, status.error = "failed", describe(error) or repr(error)
                raise
            finally:
                self.report(status)

    def _write(self, name: str, content: BaseModel) -> None:
        write_file(self.folder / name, content.model_dump_json(indent=2).encode())


class _Reporter:
    """A listener that passes events on, writes the status file and obeys a request to stop."""

    def __init__(self, run: Run, listener: Listener) -> None:
        self.run, self._listener = run, listener
        self.status = Status(state="running")
        self._reported_at = 0.0
        self._first = (time.monotonic(), 0)

    def __call__(self, event: Event) -> None:
        self._listener(event)
        now, status = time.monotonic(), self.status
        if isinstance(event, Notice):
            status.notices = [*status.notices, event.text][-_NOTICES_KEPT:]
            return
        is_new = event.stage != status.stage
        self._advance(event, now)
        if is_new or now - self._reported_at > _REPORT_EVERY_S:
            self._reported_at = now
            self.run.report(status)
            if (self.run.folder / "stop").exists():
                raise CancelledError("Stopped.")

    def _advance(self, progress: Progress, now: float) -> None:
        status = self.status
        if progress.total != status.total or progress.done < status.done:
            self._first = (now, progress.done)
        seconds, steps = now - self._first[0], progress.done - self._first[1]
        status.stage, status.done, status.total = progress.stage, progress.done, progress.total
        left = progress.total - progress.done
        status.seconds_left = seconds / steps * left if steps and seconds > 5 else None
