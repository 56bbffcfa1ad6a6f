"""Putting a worklist's slide on screen, through the "Grade biopsy" panel."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, Signal

from napari_tsor.gui.parts import open_dock
from napari_tsor.gui.viewing import layers
from napari_tsor.jobs.display import Graded
from napari_tsor.prostate.findings.corrections import Corrections

PANEL, WORKLIST = "Grade biopsy", "Worklist"
_IN_WORKLIST = "tsor_in_worklist"


class GradePanelLink(QObject):
    """The user can close that panel at any time, and it is then opened again."""

    slide_changed = Signal()
    model_changed = Signal(object)
    result_changed = Signal(object)
    map_changed = Signal(object)
    """The layer of the map in view, or None."""

    def __init__(self, parent: QObject, viewer: Any) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._panel: Any = None
        self._opened: Path | None = None
        self._shown: tuple[Graded | None, Corrections] | None = None
        self._is_blind = False
        self._reviewer: str | None = None

    @property
    def panel(self) -> Any:
        if not self.has_panel:
            self._panel = panel = open_dock(self._viewer, PANEL)
            self._shown, self._is_blind = None, False
            open_dock(self._viewer, WORKLIST)
            panel.installEventFilter(self)
            panel.slide.changed.connect(self.slide_changed)
            panel.model.changed.connect(self._on_model_changed)
            panel.result_changed.connect(self.result_changed)
            panel.map_changed.connect(self.map_changed)
            panel.reviewer = self._reviewer
        return self._panel

    @property
    def has_panel(self) -> bool:
        with suppress(RuntimeError):  # Qt has deleted it
            return self._panel is not None and self._panel.parent() is not None
        return False

    @property
    def path(self) -> Path | None:
        """Of the slide in view, whoever opened it."""
        layer = self._panel.slide.layer if self.has_panel else None
        return None if layer is None else layers.slide_path(layer)

    def existing_model(self) -> Path | None:
        """The panel's, if it is open already."""
        panels = (one for name, one in self._viewer.window.dock_widgets.items() if PANEL in name)
        return next((panel.model.folder for panel in panels), None)

    def use_model(self, folder: Path) -> None:
        if self.panel.model.folder != folder:
            self.panel.model.choose(folder, remember=False)

    def open(self, path: Path | None, *, anew: bool = False) -> str:
        """In place of the last one. Returns why it could not be opened."""
        picker, last = self.panel.slide, self._opened
        self._opened, self._shown = path, None
        if anew:
            self._remove(path)
        if path is not None:
            picker.open(path)
        if last != path:
            self._remove(last)  # only now, so that the map's layer is kept for the next slide
        return "" if path is None else picker.problem.text()

    def show(self, graded: Graded | None, corrections: Corrections, *, blind: bool) -> None:
        """Nothing happens if nothing is new, since the user may be at work in the panel."""
        panel = self.panel
        self.set_blind(blind)
        graded = None if blind else graded
        self.map_changed.emit(panel.map_in_view)
        if self._shown and self._shown[0] is graded and self._shown[1] == corrections:
            return
        self._shown = graded, corrections
        if graded is None:
            panel.clear(corrections)
        elif panel.graded is not graded:
            panel.present(graded)

    def unsaved_corrections(self) -> Corrections:
        """Those made on the slide in view before a worklist showed it. They are given once."""
        layer = self.panel.slide.layer
        if layer is None or layer.metadata.get(_IN_WORKLIST):
            return Corrections()
        layer.metadata[_IN_WORKLIST] = True
        return self.panel.corrections

    def set_reviewer(self, name: str | None) -> None:
        self._reviewer = name
        if self.has_panel:
            self._panel.reviewer = name

    def set_blind(self, is_blind: bool) -> None:
        if self.has_panel and is_blind != self._is_blind:
            self._is_blind = is_blind
            self._panel.set_blind(is_blind)

    def eventFilter(self, panel: Any, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and panel.parent() is None:
            # Closed, it would leave this slide's map lying over the next.
            panel.set_blind(True)
            panel.grading.worker.close()
            self._panel = None
            self.slide_changed.emit()
        return False

    def raise_panel(self) -> None:
        open_dock(self._viewer, PANEL)

    def _remove(self, path: Path | None) -> None:
        for layer in list(self._viewer.layers) if path else ():
            if layers.slide_path(layer) == path:
                self._viewer.layers.remove(layer)

    def _on_model_changed(self) -> None:
        self._shown = None
        self.model_changed.emit(self._panel.model.folder)
