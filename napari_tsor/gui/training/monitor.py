"""Watching a run through its folder: state, progress, Stop and Resume."""

import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QPushButton, QVBoxLayout, QWidget

from napari_tsor.errors import TsorError
from napari_tsor.gui.parts import CAUTION, STOP, Text, fill
from napari_tsor.gui.progress_row import ProgressRow
from napari_tsor.jobs.detached import LOG_FILE, start_training
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.training.run_folder import Run, Status

_POLL_MS = 700
_ENDINGS = {
    "stopped": "The run is stopped. Resume goes on from where it was.",
    "interrupted": "The run was cut off. Resume goes on from its last checkpoint.",
}


def duration(seconds: float) -> str:
    """Return a length of time in rough words, such as "about 3 hours"."""
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"about {round(seconds / length)} {unit}"
    return "about a minute" if seconds > 40 else "less than a minute"


class Monitor(QWidget):
    """Shows a run's progress by polling its folder. `reword` puts errors in the form's words."""

    polled = Signal()

    def __init__(self, reword: Callable[[str], str]) -> None:
        super().__init__()
        self.run: Run | None = None
        self.status: Status | None = None
        self.process: subprocess.Popen[bytes] | None = None
        self._reword = reword
        self._stopping = False
        self.resume_button = QPushButton("Resume")
        self.resume_button.clicked.connect(lambda: self.start(None))
        self.stage = Text()
        self.ending = Text(style=CAUTION)
        self.problem = Text(style=STOP)
        self.progress = ProgressRow(self.stage, self._stop, "Stop")
        parts = (self.progress, self.stage, self.ending, self.problem, self.resume_button)
        fill(self, QVBoxLayout(), parts)
        QTimer(self, interval=_POLL_MS, timeout=self.poll).start()

    @property
    def is_running(self) -> bool:
        return self.status is not None and self.status.state == "running"

    def attach(self, folder: Path | None) -> None:
        """Watch the run in this folder from now on."""
        watched = self.run.folder if self.run else None
        if folder != watched:
            self.run = Run(folder) if folder else None
            self.process = None
        self.poll()

    def start(self, config: TrainConfig | None) -> None:
        """Start the run with this config, or resume it if there is none."""
        assert self.run
        try:
            self.process = start_training(self.run.folder, config)
        except OSError as error:
            raise TsorError(f"Cannot write to {self.run.folder}: {error.strerror}.") from error
        self.poll()

    def poll(self) -> None:
        """Read the run's status, and show it."""
        has_ended = self.process is None or self.process.poll() is not None
        self.status = status = self.run.status() if self.run else None
        if not has_ended and not self.is_running:
            self.status = status = Status(state="running")
        elif self.process and status is None:
            status = Status(state="failed", error=f"The run could not start; see its {LOG_FILE}.")
        self._show(status or Status(state="finished"))
        self.polled.emit()

    def _show(self, status: Status) -> None:
        if not self.is_running:
            self._stopping = False
        if self._stopping and self.run:
            self.run.stop()  # again, since a run that is starting clears old requests
        self.progress.setVisible(self.is_running)
        self.progress.button.setEnabled(not self._stopping)
        self.progress.show_count(status.done, status.total)
        self.stage.say(self._describe_stage(status))
        can_resume = status.state not in ("running", "finished") and self._is_unfinished()
        self.ending.say(_ENDINGS.get(status.state, "") if can_resume else "")
        self.problem.say(self._reword(status.error))
        self.resume_button.setVisible(can_resume)

    def _describe_stage(self, status: Status) -> str:
        if not self.is_running:
            return ""
        if self._stopping:
            return "Saving a checkpoint…"
        left = f", {duration(status.seconds_left)} left" if status.seconds_left else ""
        return f"{status.stage}{left}. Training goes on if you close napari."

    def _is_unfinished(self) -> bool:
        with suppress(TsorError):
            return self.run is not None and self.run.has_config and not self.run.is_finished()
        return False

    def _stop(self) -> None:
        self._stopping = True
        self.poll()
