"""Putting a worklist's slide on screen, through the "Grade biopsy" panel."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, Signal

from napari_tsor.gui.grade_widget import GradeWidget
from napari_tsor.gui.parts import open_dock
from napari_tsor.gui.viewing import layers
from napari_tsor.jobs.display import Graded
from napari_tsor.prostate.findings.corrections import Corrections

PANEL, WORKLIST = "Grade biopsy", "Worklist"
# Keys in a slide layer's metadata.
_IN_WORKLIST = "tsor_in_worklist"
_FILE_STAMP = "tsor_file_stamp"


class GradePanelLink(QObject):
    """Drives the Grade panel for the worklist, and opens it again if the user closes it."""

    slide_changed = Signal()
    model_changed = Signal(object)
    result_changed = Signal(object)
    map_changed = Signal(object)
    """Emitted with the layer of the map in view, or with None."""

    def __init__(self, parent: QObject, viewer: Any) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._panel: GradeWidget | None = None
        self._opened: Path | None = None
        self._shown: tuple[Graded | None, Corrections] | None = None
        self._is_blind = False
        self._reviewer: str | None = None

    @property
    def panel(self) -> GradeWidget:
        """The panel, which is opened if it is not open."""
        if (panel := self._open_panel) is not None:
            return panel
        opened: GradeWidget = open_dock(self._viewer, PANEL)
        self._panel, self._shown, self._is_blind = opened, None, False
        open_dock(self._viewer, WORKLIST)
        opened.installEventFilter(self)
        opened.slide.changed.connect(self.slide_changed)
        opened.model.changed.connect(self._on_model_changed)
        opened.result_changed.connect(self.result_changed)
        opened.map_changed.connect(self.map_changed)
        opened.reviewer = self._reviewer
        return opened

    @property
    def _open_panel(self) -> GradeWidget | None:
        """The panel, or None if it is closed or has not been needed yet."""
        with suppress(RuntimeError):  # Qt has deleted it
            if self._panel is not None and self._panel.parent() is not None:
                return self._panel
        return None

    @property
    def path(self) -> Path | None:
        """The path of the slide in view, whoever opened it."""
        panel = self._open_panel
        if panel is None or panel.slide.layer is None:
            return None
        return layers.slide_path(panel.slide.layer)

    def existing_model(self) -> Path | None:
        """Return the folder of the panel's model, without opening the panel."""
        panels = (one for name, one in self._viewer.window.dock_widgets.items() if PANEL in name)
        return next((panel.model.folder for panel in panels), None)

    def use_model(self, folder: Path) -> None:
        """Have the panel use this model."""
        if self.panel.model.folder != folder:
            self.panel.model.choose(folder, remember=False)

    def open(self, path: Path | None, stamp: str, *, anew: bool = False) -> str:
        """Show a slide in place of the last one, and return why it cannot be opened, or "".

        A layer of this slide is reused, unless `anew` is set or the file's `stamp` has changed.
        """
        picker, last = self.panel.slide, self._opened
        self._opened, self._shown = path, None
        for layer in self._layers_of(path):
            if anew or layer.metadata.get(_FILE_STAMP, stamp) != stamp:
                self._viewer.layers.remove(layer)
        if path is not None:
            picker.open(path)
        for layer in self._layers_of(path):
            layer.metadata[_FILE_STAMP] = stamp
        if last != path:  # only now, so that the map's layer is kept for the next slide
            for layer in self._layers_of(last):
                self._viewer.layers.remove(layer)
        return "" if path is None else picker.problem.text()

    def show(self, graded: Graded | None, corrections: Corrections, *, blind: bool) -> None:
        """Show the result of the slide in view, or no result if `blind` or `graded` is None.

        The panel is left alone if nothing is new, because the user may be at work in it.
        """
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
        """Return the corrections made before a worklist showed this slide, the first time only."""
        layer = self.panel.slide.layer
        if layer is None or layer.metadata.get(_IN_WORKLIST):
            return Corrections()
        layer.metadata[_IN_WORKLIST] = True
        return self.panel.corrections

    def set_reviewer(self, name: str | None) -> None:
        """Tell the panel who is looking, so that it can record who has seen an answer."""
        self._reviewer = name
        if (panel := self._open_panel) is not None:
            panel.reviewer = name

    def set_blind(self, is_blind: bool) -> None:
        """Hide or show the model's answer in the panel."""
        panel = self._open_panel
        if panel is not None and is_blind != self._is_blind:
            self._is_blind = is_blind
            panel.set_blind(is_blind)

    def eventFilter(self, panel: GradeWidget, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and panel.parent() is None:
            # The user has closed the panel. Its map must not stay to lie over the next slide.
            panel.set_blind(True)
            panel.grading.worker.close()
            self._panel = None
            self.slide_changed.emit()
        return False

    def show_cores(self) -> None:
        """Bring the panel to the front, with its table of cores."""
        panel = self.panel
        panel.tabs.setCurrentWidget(panel.cores)
        open_dock(self._viewer, PANEL)

    def _layers_of(self, path: Path | None) -> list[Any]:
        if path is None:
            return []
        return [layer for layer in self._viewer.layers if layers.slide_path(layer) == path]

    def _on_model_changed(self) -> None:
        self._shown = None
        self.model_changed.emit(self.panel.model.folder)
