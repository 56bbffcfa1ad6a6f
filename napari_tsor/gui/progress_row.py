"""The row that a panel shows while a job runs."""

from collections.abc import Callable

from qtpy.QtWidgets import QHBoxLayout, QProgressBar, QPushButton, QWidget

from napari_tsor.gui.parts import Text, fill
from napari_tsor.progress import Progress


class ProgressRow(QWidget):
    """A progress bar beside a button that ends the job.

    `status` is the panel's own line of text, in which the job's stage is written. The panel lays
    it out, because it also says "Cancelled." or "Saved" once this row is hidden.
    """

    def __init__(self, status: Text, cancel: Callable[[], object], label: str = "Cancel") -> None:
        super().__init__()
        self._status = status
        self.bar = QProgressBar()
        self.button = QPushButton(label)
        self.button.clicked.connect(cancel)
        fill(self, QHBoxLayout(), (self.bar, self.button))
        self.layout().setStretchFactor(self.bar, 1)

    def start(self) -> None:
        """Show that a job has begun and has not yet reported."""
        self.show_progress(Progress("Starting"))

    def show_progress(self, progress: Progress) -> None:
        """Show a job's latest report."""
        self.show_count(progress.done, progress.total)
        self._status.say(f"{progress.stage}…")

    def show_count(self, done: int, total: int) -> None:
        """Fill the bar. With a total of zero it moves to and fro."""
        self.bar.setRange(0, total)
        self.bar.setValue(done)
