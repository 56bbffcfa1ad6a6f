"""The Export menu, and what came of the last export."""

import itertools
from datetime import datetime
from pathlib import Path
from typing import Any

from qtpy.QtCore import QUrl, Signal
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QMenu, QPushButton, QWidget

from napari_tsor.errors import TsorError
from napari_tsor.gui.job_runner import JobRunner
from napari_tsor.gui.parts import STOP, Text, fill
from napari_tsor.progress import Progress
from napari_tsor.prostate.config import PARTS, ExportConfig, Part
from napari_tsor.prostate.review.reviewer_view import ReviewerView

THIS_CASE = "Report of this case (HTML and PDF)"
_CHOICES: dict[str, tuple[Part, ...]] = {
    THIS_CASE: ("reports",),
    "Reports of all cases": ("reports",),
    "Results and cores (CSV)": ("results",),
    "Reviewed grades, as labels for training": ("labels",),
    "Pattern maps for QuPath (GeoJSON)": ("geojson",),
    "Everything": PARTS,
}


class Exporter(QWidget):
    wanted = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.folder: Path | None = None
        self.runner = JobRunner(self)
        self.button = QPushButton("Export")
        self.button.setMenu(menu := QMenu(self))
        for choice in _CHOICES:
            menu.addAction(f"{choice}…").setData(choice)
        menu.triggered.connect(self._on_chosen)
        self.message = Text()
        self.reveal = QPushButton("Show")
        self.reveal.clicked.connect(self._show_folder)
        self.dismiss = QPushButton("Close")
        self.dismiss.clicked.connect(self.stop)
        fill(self, QHBoxLayout(), (self.message, self.reveal, self.dismiss))
        self.layout().setStretchFactor(self.message, 1)
        self.runner.progressed.connect(self._on_progress)
        self.runner.finished.connect(self._on_finished)
        self.runner.failed.connect(self._on_failed)

    def export(self, reading: ReviewerView, choice: str, case: str | None) -> None:
        """Into a new folder, so that nothing is ever replaced."""
        worklist, grading = reading.worklist, reading.worklist.grading
        try:
            cases = _cases(reading, choice, case)
        except TsorError as error:
            self._on_failed(str(error))
            return
        start = str(self.folder.parent if self.folder else worklist.folder)
        if not (parent := QFileDialog.getExistingDirectory(self, "Where to export", start)):
            return
        name = f"tsor-export {datetime.now():%Y-%m-%d %H.%M}"
        places = (Path(parent, name + f" ({n})" * (n > 1)) for n in itertools.count(1))
        self.folder = next(place for place in places if not place.exists())
        config = ExportConfig(
            source=worklist.source,
            out=self.folder,
            model=grading.config.model if grading else None,
            mpp=grading.config.mpp if grading else None,
            parts=_CHOICES[choice],
            cases=cases,
            reviewer=reading.reviewer,
        )
        self.runner.start("napari_tsor.prostate.case_report.export:export_worklist", config)
        self._tell("Exporting…")

    def stop(self) -> None:
        self.runner.cancel()
        self.button.setEnabled(True)
        self.hide()

    def _tell(self, text: str, style: str = "", *, is_done: bool = False) -> None:
        self.message.say(text)
        self.message.setStyleSheet(style)
        self.reveal.setVisible(is_done)
        self.dismiss.setText("Cancel" if self.runner.is_busy else "Close")
        self.button.setEnabled(not self.runner.is_busy)
        self.show()

    def _on_chosen(self, action: Any) -> None:
        self.wanted.emit(action.data())

    def _on_progress(self, progress: Progress) -> None:
        self._tell(f"Exporting case {progress.done + 1:,} of {progress.total:,}…")

    def _on_finished(self, lines: list[str]) -> None:
        assert self.folder
        self._tell(" ".join(lines).replace(str(self.folder), f'"{self.folder.name}"'), is_done=True)

    def _on_failed(self, message: str) -> None:
        self._tell(message, STOP)

    def _show_folder(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.folder)))


def _cases(reading: ReviewerView, choice: str, case: str | None) -> tuple[str, ...]:
    """Those to export, where none means all."""
    entries = reading.worklist.entries
    if choice == THIS_CASE:
        if case is None:
            raise TsorError("Choose a slide of the case first.")
        entries = [entry for entry in entries if entry.listed.case == case]
    # A row that names no file has no answer to give away.
    if hidden := sum(reading.is_hidden(entry) and not entry.listed.problem for entry in entries):
        raise TsorError(
            f"This would show the model’s answer for slides you have yet to read ({hidden:,}). "
            "Give your grades first, or leave blind mode."
        )
    return (case,) if case and choice == THIS_CASE else ()
