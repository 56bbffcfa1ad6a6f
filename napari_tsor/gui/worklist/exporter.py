"""The Export menu, and what came of the last export."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QUrl, Signal
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QMenu, QPushButton, QWidget

from napari_tsor.gui.job_runner import JobRunner
from napari_tsor.gui.parts import STOP, Text, fill
from napari_tsor.gui.worklist.background import Background
from napari_tsor.progress import Progress
from napari_tsor.prostate.config import PARTS, ExportConfig, Part
from napari_tsor.prostate.review.reviewer_view import ReviewerView
from napari_tsor.prostate.review.worklist import Entry, Worklist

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
    """Runs exports and reports on them. The panel lays out its menu `button` separately."""

    wanted = Signal(str)
    """Emitted with the menu item that the user chose."""
    files_checked = Signal()
    """The worklist's entries have been brought up to date with their files."""

    def __init__(self) -> None:
        super().__init__()
        self.folder: Path | None = None
        self.runner = JobRunner(self)
        self._checker = Background(self)
        self.button = QPushButton("Export")
        menu = QMenu(self)
        self.button.setMenu(menu)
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
        self._checker.failed.connect(self._on_failed)

    def export(self, reviewer_view: ReviewerView, choice: str, case: str | None) -> None:
        """Ask where to export, check the slides' files, and export into a new folder there.

        `case` is the case of the slide on screen.
        """
        worklist = reviewer_view.worklist
        entries, cases = worklist.entries, []
        if choice == THIS_CASE:
            if case is None:
                self._on_failed("Choose a slide of the case first.")
                return
            entries, cases = [entry for entry in entries if entry.listed.case == case], [case]
        if not self._may_show(reviewer_view, entries):
            return
        start = str(self.folder.parent if self.folder else worklist.folder)
        parent = QFileDialog.getExistingDirectory(self, "Where to export", start)
        if not parent:
            return

        def on_checked(_: None) -> None:
            self.files_checked.emit()
            # A file that has been replaced is a slide that the reviewer has not read.
            if self._may_show(reviewer_view, entries):
                self.folder = _new_folder(Path(parent))
                self._start(reviewer_view, self.folder, _CHOICES[choice], cases)

        self._checker.run(partial(_check_files, worklist, entries), on_checked)
        self._tell("Checking the slides’ files…")

    def stop(self) -> None:
        """Cancel the export if one is running, and hide its message."""
        self._checker.forget()
        self.runner.cancel()
        self.button.setEnabled(True)
        self.hide()

    def _may_show(self, reviewer_view: ReviewerView, entries: list[Entry]) -> bool:
        """Return whether blind mode lets these slides be exported, and say why if it does not."""
        # A row that names no file has no answer to give away.
        unread = sum(
            reviewer_view.is_hidden(entry) and not entry.listed.problem for entry in entries
        )
        if unread:
            self._on_failed(
                f"This would show the model’s answer for slides you have yet to read ({unread:,}). "
                "Give your grades first, or leave blind mode."
            )
        return not unread

    def _start(
        self, reviewer_view: ReviewerView, folder: Path, parts: tuple[Part, ...], cases: list[str]
    ) -> None:
        """Start the export. With no `cases`, it holds them all."""
        worklist, grading = reviewer_view.worklist, reviewer_view.worklist.grading
        config = ExportConfig(
            source=worklist.source,
            out=folder,
            model=grading.config.model if grading else None,
            mpp=grading.config.mpp if grading else None,
            parts=parts,
            cases=tuple(cases),
            reviewer=reviewer_view.reviewer,
        )
        self.runner.start("napari_tsor.prostate.case_report.export:export_worklist", config)
        self._tell("Exporting…")

    def _tell(self, text: str, style: str = "", *, is_done: bool = False) -> None:
        self.message.say(text)
        self.message.setStyleSheet(style)
        self.reveal.setVisible(is_done)
        is_busy = self._checker.is_busy or self.runner.is_busy
        self.dismiss.setText("Cancel" if is_busy else "Close")
        self.button.setEnabled(not is_busy)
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


def _check_files(worklist: Worklist, entries: list[Entry]) -> None:
    """Bring the reviews and these entries up to date with the files that an export will read."""
    worklist.store.refresh()
    # The rest still wait for their first check, and their rows claim nothing yet.
    worklist.identify(entry for entry in entries if entry.stamp or entry.missing)


def _new_folder(parent: Path) -> Path:
    """Return a dated name that is free, so that no earlier export is replaced."""
    name = f"tsor-export {datetime.now():%Y-%m-%d %H.%M}"
    folder, number = parent / name, 1
    while folder.exists():
        number += 1
        folder = parent / f"{name} ({number})"
    return folder
