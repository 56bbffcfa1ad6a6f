"""Controls that the pages of the risk panel share."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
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
    made = QPushButton(text)
    made.setToolTip(tip)
    made.clicked.connect(lambda: action())
    return made


def plain_tip(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"  # Qt would take a tip with tags in it for markup


def ask_for_table(parent: QWidget) -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, "Open a table", "", TABLES)
    return Path(name) if name else None


def ask_for_exports(parent: QWidget) -> tuple[Path, ...]:
    names, _ = QFileDialog.getOpenFileNames(parent, "Per-cell or per-field exports", "", TABLES)
    return tuple(map(Path, names))


def ask_for_new_folder(parent: QWidget, name: str) -> Path | None:
    """A folder that does not exist yet, inside the one that the user picks."""
    if not (chosen := QFileDialog.getExistingDirectory(parent, "Choose where to save")):
        return None
    names = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(path for name in names if not (path := Path(chosen, name)).exists())


class Choice(QComboBox):
    """It never widens the dock, and scrolling past it does not change it."""

    def __init__(self, options: Mapping[Any, str] | None = None) -> None:
        super().__init__()
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(4)
        self.offer(options or {})

    def offer(self, options: Mapping[Any, str], chosen: Any = None) -> None:
        if options != getattr(self, "_options", None):
            self._options = dict(options)
            self.clear()
            self.addItems(list(options.values()))
        self.setCurrentIndex(list(options).index(chosen) if chosen in options else 0)

    @property
    def value(self) -> Any:
        return list(self._options)[self.currentIndex()] if self._options else None

    def pick(self, value: Any) -> None:
        """As if the user had."""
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
        """The header comes first. A key of None sorts last."""
        self.setSortingEnabled(False)
        self.cells.beginResetModel()
        self.cells.header, self.cells.rows = (table[0], table[1:]) if table else ((), ())
        self.cells.keys, self.cells.order = keys, list(range(len(self.cells.rows)))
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
        return [name for name, usual in self._usual.items() if self.changes.get(name, usual)]

    @property
    def is_usual(self) -> bool:
        return all(self.changes.get(name, usual) == usual for name, usual in self._usual.items())

    def offer(self, title: str, notes: Mapping[str, str], usual: Iterable[str]) -> None:
        self._title, self._usual = title, dict.fromkeys(notes, False) | dict.fromkeys(usual, True)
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
        for name, item in self._rows():
            if not item.isHidden():
                self.changes.pop(name, None)
                self.changes |= {} if ticked is None else {name: ticked}
        self._show_ticks()
        self.changed.emit()
