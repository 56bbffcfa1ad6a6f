"""Controls that the pages of the risk panel share."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QTableView,
    QVBoxLayout,
    QWidget,
)

from napari_tsor.gui.parts import column, fill, row

TABLES = "Tables (*.csv *.tsv *.txt *.xlsx *.xls *.ods *.gz);;All files (*)"
ROW_HEIGHT = 20


def button(text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    """Return a button that calls `action` with no arguments."""
    made = QPushButton(text)
    made.setToolTip(tip)
    made.clicked.connect(lambda: action())
    return made


def plain_tip(text: str) -> str:
    """Return a tooltip that shows this text as it is."""
    return f"<p>{html.escape(text)}</p>"  # Qt would take a tip with tags in it for markup


def ask_for_table(parent: QWidget) -> Path | None:
    """Ask for one table, and return None if the user cancels."""
    name, _ = QFileDialog.getOpenFileName(parent, "Open a table", "", TABLES)
    return Path(name) if name else None


def ask_for_exports(parent: QWidget) -> tuple[Path, ...]:
    """Ask for any number of files of cell data."""
    names, _ = QFileDialog.getOpenFileNames(parent, "Per-cell or per-field exports", "", TABLES)
    return tuple(map(Path, names))


def ask_for_new_folder(parent: QWidget, name: str) -> Path | None:
    """Ask where to save, and return a folder inside that place which does not exist yet."""
    if not (chosen := QFileDialog.getExistingDirectory(parent, "Choose where to save")):
        return None
    folder, number = Path(chosen, name), 1
    while folder.exists():
        number += 1
        folder = Path(chosen, f"{name}-{number}")
    return folder


class Choice(QComboBox):
    """A drop-down list that never widens the dock, and is not changed by scrolling past it."""

    def __init__(self, options: Mapping[Any, str] | None = None) -> None:
        super().__init__()
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(4)
        self._options: dict[Any, str] = {}
        self.offer(options or {})

    def offer(self, options: Mapping[Any, str], chosen: Any = None) -> None:
        """List these options, given as {value: text}, and select `chosen` or else the first."""
        if options != self._options:
            self._options = dict(options)
            self.clear()
            self.addItems(list(options.values()))
        self.setCurrentIndex(list(options).index(chosen) if chosen in options else 0)

    @property
    def value(self) -> Any:
        """The value of the selected option, or None if the list is empty."""
        return list(self._options)[self.currentIndex()] if self._options else None

    def pick(self, value: Any) -> None:
        """Select an option as if the user had, which emits `activated`."""
        self.setCurrentIndex(list(self._options).index(value))
        self.activated.emit(self.currentIndex())

    def showPopup(self) -> None:
        self.view().setMinimumWidth(min(600, self.view().sizeHintForColumn(0) + 40))
        super().showPopup()

    def wheelEvent(self, event: Any) -> None:
        event.ignore()


class _Cells(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.header: Sequence[str] = ()
        self.rows: Sequence[Sequence[str]] = ()
        self.keys: Sequence[Sequence[Any]] = ()
        self.order: list[int] = []

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.order)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.header)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        text = self.rows[self.order[index.row()]][index.column()]
        return text if role == Qt.ItemDataRole.DisplayRole else plain_tip(text)

    def headerData(self, section: int, orientation: Any, role: int = 0) -> str | None:
        is_top = orientation == Qt.Orientation.Horizontal and section < len(self.header)
        return self.header[section] if is_top and role == Qt.ItemDataRole.DisplayRole else None

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        if not 0 <= column < len(self.header):
            return
        self.layoutAboutToBeChanged.emit()
        held = [(index, self.order[index.row()]) for index in self.persistentIndexList()]
        keys = [cells[column] for cells in self.keys]
        filled = [number for number, key in enumerate(keys) if key is not None]
        filled.sort(key=keys.__getitem__, reverse=order == Qt.SortOrder.DescendingOrder)
        self.order = filled + [number for number, key in enumerate(keys) if key is None]
        for index, number in held:  # the selection follows its row
            self.changePersistentIndex(index, self.index(self.order.index(number), index.column()))
        self.layoutChanged.emit()


class ReadOnlyTable(QTableView):
    """A table to read. With sort keys, a click on a header sorts it."""

    chosen = Signal(int)

    def __init__(self, most_rows: int) -> None:
        super().__init__()
        self._most_rows = most_rows
        self.cells = _Cells()
        self.setModel(self.cells)
        self.setWordWrap(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(ROW_HEIGHT)
        self.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        self.horizontalHeader().setFixedHeight(ROW_HEIGHT + 4)
        self.horizontalHeader().setResizeContentsPrecision(200)
        self.setStyleSheet("* { font-size: 11px; } QHeaderView::section { padding: 1px 2px; }")
        self.horizontalHeader().setMinimumSectionSize(30)
        self.horizontalHeader().setDefaultAlignment(
            Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
        )
        self.selectionModel().selectionChanged.connect(self._tell)

    def show_rows(self, table: Sequence[Sequence[str]], keys: Sequence[Sequence[Any]] = ()) -> None:
        """Show a table whose first row is its header. A cell whose key is None sorts last."""
        self.setSortingEnabled(False)
        self.cells.beginResetModel()
        self.cells.header = table[0] if table else ()
        self.cells.rows = table[1:]
        self.cells.keys = keys
        self.cells.order = list(range(len(self.cells.rows)))
        self.cells.endResetModel()
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(bool(keys))
        self.horizontalHeader().setSortIndicatorShown(False)  # it would widen every column
        for column_number in range(min(len(self.cells.header), 30)):
            self.resizeColumnToContents(column_number)
        rows = min(self._most_rows, len(self.cells.rows))
        self.setFixedHeight(ROW_HEIGHT * (rows + 1) + 22)
        self.setVisible(bool(table))

    def _tell(self) -> None:
        if selected := self.selectionModel().selectedIndexes():
            self.chosen.emit(self.cells.order[selected[0].row()])


class Checklist(QWidget):
    """A button that opens a list of columns to tick. It remembers what the user changed."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.changes: dict[str, bool] = {}
        self._title = ""
        self._usual: dict[str, bool] = {}
        self._notes: Mapping[str, str] = {}
        self.opener = button("", self._toggle)
        self.search = QLineEdit(placeholderText="Search")
        self.search.textChanged.connect(self._filter)
        self.items = QListWidget()
        self.items.setFixedHeight(170)
        self.items.itemChanged.connect(self._on_ticked)
        self.usual = button("Usual", lambda: self._set_shown(None), "Tick as proposed.")
        self.none = button("None", lambda: self._set_shown(False))
        self._open = column(
            row(self.search, self.usual, self.none, stretch=self.search), self.items
        )
        fill(self, QVBoxLayout(), (self.opener, self._open))
        self._open.hide()

    @property
    def ticked(self) -> list[str]:
        """The names of the ticked columns."""
        return [name for name, usual in self._usual.items() if self.changes.get(name, usual)]

    @property
    def is_usual(self) -> bool:
        """Whether exactly the proposed columns are ticked."""
        return all(self.changes.get(name, usual) == usual for name, usual in self._usual.items())

    def offer(self, title: str, notes: Mapping[str, str], usual: Iterable[str]) -> None:
        """List the columns, given as {name: note}, and propose those in `usual`."""
        self._title = title
        self._usual = dict.fromkeys(notes, False) | dict.fromkeys(usual, True)
        if notes != self._notes:
            self._notes = notes
            self.items.clear()
            self.items.addItems(
                [f"{name} ({note})" if note else name for name, note in notes.items()]
            )
            self._filter()
        self._show_ticks()

    def _rows(self) -> Iterable[tuple[str, QListWidgetItem]]:
        return ((name, self.items.item(number)) for number, name in enumerate(self._notes))

    def _show_ticks(self) -> None:
        ticked = set(self.ticked)
        self.items.blockSignals(True)
        for name, item in self._rows():
            item.setCheckState(Qt.CheckState.Checked if name in ticked else Qt.CheckState.Unchecked)
        self.items.blockSignals(False)
        self.opener.setText(f"{self._title}: {len(ticked)} of {len(self._notes)} columns…")

    def _toggle(self) -> None:
        self._open.setVisible(self._open.isHidden())

    def _filter(self) -> None:
        for _, item in self._rows():
            item.setHidden(self.search.text().casefold() not in item.text().casefold())

    def _on_ticked(self, item: QListWidgetItem) -> None:
        name = list(self._notes)[self.items.row(item)]
        self.changes[name] = item.checkState() == Qt.CheckState.Checked
        self._show_ticks()
        self.changed.emit()

    def _set_shown(self, ticked: bool | None) -> None:
        """Tick or untick the columns that the search shows. None restores the proposal."""
        for name, item in self._rows():
            if not item.isHidden():
                self.changes.pop(name, None)
                if ticked is not None:
                    self.changes[name] = ticked
        self._show_ticks()
        self.changed.emit()
