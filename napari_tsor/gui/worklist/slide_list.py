"""The list of slides. Only the rows on screen are ever asked for, so its length costs nothing."""

from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QRect, QSize, Qt, Signal
from qtpy.QtGui import QColor, QFont, QPainter
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QStyledItemDelegate, QTableView

from napari_tsor.gui.worklist.thumbnails import Thumbnails
from napari_tsor.prostate.review.reviewer_view import Line, Order, ReviewerView, in_case_order
from napari_tsor.prostate.review.worklist import Entry

_ROW_HEIGHT, _PICTURE_WIDTH = 40, 62
_SELECTED = "#1f5f8b"
_BADGES = {
    "plain": ("#5c6773", "white"),
    "done": ("#00795a", "white"),
    "caution": ("#f2c14e", "black"),
    "stop": ("#9e2a2b", "white"),
}


class _Rows(QAbstractListModel):
    def __init__(self, owner: "SlideList") -> None:
        super().__init__(owner)
        self.entries: list[Entry] = []

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self.entries)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.AccessibleTextRole:
            entry = self.entries[index.row()]
            line = self.parent().line(entry)
            return ", ".join(filter(None, [_title(entry), line.grade, line.confidence, line.state]))
        return None


class _Painter(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: Any, index: QModelIndex) -> None:
        view = self.parent()
        entry = view.entries[index.row()]
        line, area = view.line(entry), option.rect.adjusted(3, 2, -4, -2)
        ink = view.palette().text().color()
        painter.save()
        if entry is view.current:
            painter.fillRect(option.rect, QColor(_SELECTED))
            ink = QColor("white")
        frame = QRect(area.left(), area.top(), _PICTURE_WIDTH, area.height())
        painter.fillRect(frame, QColor("#e8e8e8"))
        if (picture := view.thumbnails.get(entry)) is not None:
            fitted = QRect(frame)
            fitted.setSize(picture.size().scaled(frame.size(), Qt.AspectRatioMode.KeepAspectRatio))
            fitted.moveCenter(frame.center())
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawPixmap(fitted, picture)
        upper = area.adjusted(_PICTURE_WIDTH + 6, 0, 0, -area.height() // 2)
        lower = upper.translated(0, upper.height())
        badge = QRect(upper)
        badge.setLeft(upper.right() - painter.fontMetrics().horizontalAdvance(line.state) - 8)
        ground, letters = _BADGES[line.tone]
        painter.fillRect(badge, QColor(ground))
        painter.setPen(QColor(letters))
        painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, line.state)
        painter.setPen(ink)
        painter.drawText(
            lower, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, line.confidence
        )
        _write(painter, lower.adjusted(0, 0, -36 * bool(line.confidence), 0), line.grade)
        painter.setFont(
            QFont(painter.font().family(), painter.font().pointSize(), QFont.Weight.Bold)
        )
        _write(painter, upper.adjusted(0, 0, -badge.width() - 4, 0), _title(entry))
        painter.restore()


def _write(painter: QPainter, area: QRect, text: str) -> None:
    # In the middle, since names tend to differ at their ends.
    fitted = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, area.width())
    painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, fitted)


def _title(entry: Entry) -> str:
    listed = entry.listed
    return listed.name if listed.name.startswith(listed.case) else f"{listed.case} · {listed.name}"


class SlideList(QTableView):
    """`current` is the slide on screen, which a search may have taken out of the rows."""

    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.reading: ReviewerView | None = None
        self.current: Entry | None = None
        self.in_case_order: list[Entry] = []
        self._order: Order = "case"
        self._rows = _Rows(self)
        self.thumbnails = Thumbnails(self)
        self.thumbnails.arrived.connect(self.redraw)
        self.setModel(self._rows)
        self.setItemDelegate(_Painter(self))
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setMinimumHeight(3 * _ROW_HEIGHT + 4)
        self.setAccessibleName("Slides")
        self.horizontalHeader().hide()
        self.horizontalHeader().setStretchLastSection(True)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        self.pressed.connect(self._on_pressed)

    @property
    def entries(self) -> list[Entry]:
        return self._rows.entries

    def line(self, entry: Entry) -> Line:
        assert self.reading
        self.reading.note_shown(entry)
        return self.reading.line(entry)

    def paintEvent(self, event: Any) -> None:
        if self.reading and (first := self.rowAt(0)) >= 0:
            # The rows in view are recorded together, since each write waits for the disk.
            last = self.rowAt(self.viewport().height() - 1)
            self.reading.note_shown(*self.entries[first : last + 1 or None])
        super().paintEvent(event)

    def load(self, reading: ReviewerView) -> None:
        self.reading, self.current, self.in_case_order = (
            reading,
            None,
            in_case_order(reading.worklist),
        )

    def arrange(self, order: Order, search: str) -> None:
        if self.reading is None:
            return
        self._order, entries = order, self.in_case_order
        for word in search.casefold().split():
            entries = [
                one for one in entries if word in f"{_title(one)} {one.listed.site}".casefold()
            ]
        self._rows.beginResetModel()
        self._rows.entries = sorted(entries, key=self.reading.sort_key(order))
        self._rows.endResetModel()
        self._mark_current()

    def rearrange_the_rest(self) -> None:
        """As grades come in. The rows down to the current one stay where the reader left them."""
        if self.reading and self._order != "case":
            start = self._row() + 1
            self.entries[start:] = sorted(
                self.entries[start:], key=self.reading.sort_key(self._order)
            )
        self.redraw()

    def upcoming(self) -> list[Entry]:
        """The rows after the current one, and then those before it."""
        row = self._row()
        return self.entries[row + 1 :] + self.entries[: max(row, 0)]

    def step(self, rows: int) -> None:
        if self.entries:
            self.choose(self.entries[min(max(self._row() + rows, 0), len(self.entries) - 1)])

    def choose(self, entry: Entry) -> None:
        self.chosen.emit(entry)

    def set_current(self, entry: Entry | None) -> None:
        self.current = entry
        self._mark_current()

    def redraw(self) -> None:
        self.viewport().update()

    def sizeHint(self) -> QSize:
        return self.minimumSize()  # or the panel would scroll before the list gave way

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self.scrollTo(self.currentIndex())

    def keyPressEvent(self, event: Any) -> None:
        ends = len(self.entries)
        steps = {
            Qt.Key.Key_Down: 1,
            Qt.Key.Key_Up: -1,
            Qt.Key.Key_End: ends,
            Qt.Key.Key_Home: -ends,
        }
        if event.key() in steps:
            self.step(steps[event.key()])
        # No other key goes on to napari, where Delete would remove the slide.

    def _row(self) -> int:
        try:
            return self.entries.index(self.current)  # type: ignore[arg-type]
        except ValueError:
            return -1

    def _mark_current(self) -> None:
        self.setCurrentIndex(self._rows.index(self._row()))
        self.redraw()

    def _on_pressed(self, index: QModelIndex) -> None:
        self.choose(self.entries[index.row()])
