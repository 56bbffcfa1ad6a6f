"""The table of a slide's cores, and the menu that corrects it."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QAbstractItemView,
    QDialog,
    QDialogButtonBox,
    QDoubleSpinBox,
    QFormLayout,
    QHeaderView,
    QMenu,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from napari_tsor.prostate.findings.corrections import LONGEST_CORE_MM, Corrections, Length, Repeat
from napari_tsor.prostate.findings.statement import CORE_HEADINGS, HOW_MEASURED, Ruling, Statement
from napari_tsor.prostate.findings.types import Core, Findings

_HEADINGS = ("Core", "Length\nmm", "Tumour\nmm", "Share\n%", "P4\n%", "P5\n%", "Gleason", "GG")
_WIDTHS = (12, 14, 15, 12, 11, 11, 17, 8)  # percent
_ROW_PX, _ROWS_SHOWN = 20, 4


class CoreTable(QTableWidget):
    """A table with a row for each core. Its menu emits corrections, and applies none itself."""

    corrected = Signal(object)
    split_wanted = Signal()
    undo_wanted = Signal()
    core_chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__(0, len(_HEADINGS))
        self._findings: Findings | None = None
        self._ruling: Ruling | None = None
        self.setHorizontalHeaderLabels(_HEADINGS)
        for place, heading in enumerate(CORE_HEADINGS):
            self.horizontalHeaderItem(place).setToolTip(f"{heading}. {HOW_MEASURED}")
        self.setStyleSheet("QHeaderView::section { padding: 0; font-size: 8pt; }")
        header = self.horizontalHeader()
        header.setMinimumSectionSize(20)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        header.setHighlightSections(False)
        header.setStretchLastSection(True)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(_ROW_PX)
        self.verticalHeader().setDefaultSectionSize(_ROW_PX)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setTextElideMode(Qt.TextElideMode.ElideNone)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.itemSelectionChanged.connect(self._on_selection)
        self.doubleClicked.connect(self._ask_for_lengths)

        self.menu = QMenu(self)
        self.merge = self._action("Merge the selected cores", self._merge)
        self.split = self._action("Split a core with a line…", self.split_wanted.emit)
        self.lengths = self._action("Correct the selected core’s lengths…", self._ask_for_lengths)
        self.menu.addSeparator()
        self.same = self._action("The selected are sections of one core", self._mark_same)
        self.apart = self._action("The selected is a core of its own", self._mark_apart)
        self.menu.addSeparator()
        self.needle = self._action("This is a needle biopsy", self._switch_specimen)
        self.needle.setCheckable(True)
        self.menu.addSeparator()
        self.undo = self._action("Undo the last correction", self.undo_wanted.emit)
        self.forget = self._action(
            "Remove all corrections", lambda: self.corrected.emit(Corrections())
        )
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.addActions(self.menu.actions())

    def show_cores(self, findings: Findings, said: Statement) -> None:
        """List the cores. The selection is kept if nothing has changed."""
        if findings is self._findings and said.ruling == self._ruling:
            return
        self.clearSelection()
        self._findings, self._ruling = findings, said.ruling
        self.setRowCount(len(said.cores))
        for place, core in enumerate(said.cores):
            cells = [cell.removesuffix(" mm").removesuffix("%") for cell in core.cells]
            if core.core.discontinuous:
                cells[2] += "*"
            if core.core.repeat_of:
                cells[0] += f"={core.core.repeat_of}"
            for column, cell in enumerate(cells):
                item = QTableWidgetItem(cell)
                item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                item.setToolTip(core.remark)
                self.setItem(place, column, item)
        rows = min(len(said.cores), _ROWS_SHOWN + 0.5)  # half a row shows that more follow
        self.setFixedHeight(self.horizontalHeader().sizeHint().height() + int(rows * _ROW_PX) + 6)
        self.setVisible(bool(said.cores))
        self.needle.setChecked(findings.specimen == "needle")
        self.split.setEnabled(bool(said.cores))
        self.forget.setEnabled(bool(findings.corrections))
        self._on_selection()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        for column, width in enumerate(_WIDTHS):
            self.setColumnWidth(column, self.viewport().width() * width // 100)

    @property
    def selected(self) -> list[Core]:
        """The selected cores, from top to bottom."""
        cores = self._findings.cores if self._findings else ()
        return [cores[row] for row in sorted({index.row() for index in self.selectedIndexes()})]

    @property
    def _corrections(self) -> Corrections:
        assert self._findings
        return self._findings.corrections

    def _action(self, text: str, work: Callable[[], None]) -> Any:
        action = self.menu.addAction(text)
        action.triggered.connect(lambda: work())
        return action

    def _on_selection(self) -> None:
        cores = self.selected
        for action in (self.merge, self.same):
            action.setEnabled(len(cores) > 1)
        self.lengths.setEnabled(len(cores) == 1)
        self.apart.setEnabled(len(cores) == 1)
        self.core_chosen.emit(cores)

    def _merge(self) -> None:
        first, *others = self.selected
        corrections = self._corrections
        for core in others:
            corrections = corrections.adding(merges=(first.anchor, core.anchor))
        self.corrected.emit(corrections)

    def _mark_same(self) -> None:
        first, *others = self.selected
        corrections = self._corrections
        for core in others:
            corrections = corrections.adding(repeats=Repeat(at=core.anchor, of=first.anchor))
        self.corrected.emit(corrections)

    def _mark_apart(self) -> None:
        mark = Repeat(at=self.selected[0].anchor, of=None)
        self.corrected.emit(self._corrections.adding(repeats=mark))

    def _switch_specimen(self) -> None:
        specimen = "needle" if self.needle.isChecked() else "other"
        self.corrected.emit(self._corrections.model_copy(update={"specimen": specimen}))

    def _ask_for_lengths(self) -> None:
        if len(self.selected) != 1:
            return
        findings, dialog = self._findings, LengthDialog(self.selected[0], self)

        def apply() -> None:
            if self._findings is findings and (length := dialog.correction()):
                self.corrected.emit(self._corrections.adding(lengths=length))

        dialog.accepted.connect(apply)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()


class LengthDialog(QDialog):
    """A dialog in which the user corrects the lengths of a core and of its tumour."""

    def __init__(self, core: Core, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Core {core.number}")
        self._core = core
        self.length = QDoubleSpinBox(minimum=0.1, maximum=LONGEST_CORE_MM)
        self.tumour = QDoubleSpinBox(minimum=0)
        self.length.valueChanged.connect(self.tumour.setMaximum)
        form = QFormLayout(self)
        for label, box, value in (
            ("Core length", self.length, core.length_mm),
            ("Tumour length", self.tumour, core.tumour_mm),
        ):
            box.setDecimals(1)
            box.setSingleStep(0.1)
            box.setSuffix(" mm")
            box.setKeyboardTracking(False)  # or the "1" of "12" would cut the tumour to 1 mm
            box.setValue(value)
            form.addRow(label, box)
        self._shown = (self.length.value(), self.tumour.value())
        kinds = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form.addRow(buttons)
        self.length.setFocus()
        self.length.selectAll()  # or a typed 5 would turn 4.5 into 54.5

    def correction(self) -> Length | None:
        """Return the lengths that the user changed, or None if there are none.

        A length that was left alone is not included, so that it follows a new grading.
        """
        shown_length, shown_tumour = self._shown
        length = None if self.length.value() == shown_length else self.length.value()
        tumour = None if self.tumour.value() == shown_tumour else self.tumour.value()
        if length is None and tumour is None:
            return None
        return Length(
            at=self._core.anchor, length_mm=length, tumour_mm=tumour, of_mm=self._core.measured_mm
        )
