"""The list of slides. Only the rows on screen are ever asked for, so its length costs nothing."""

from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QRect, QSize, Qt, Signal
from qtpy.QtGui import QColor, QFont, QPainter, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QStyledItemDelegate, QTableView

from napari_tsor.gui.worklist.thumbnails import Thumbnails
from napari_tsor.prostate.review.reviewer_view import Line, Order, ReviewerView, in_case_order
from napari_tsor.prostate.review.worklist import Entry

_ROW_HEIGHT, _PICTURE_WIDTH, _CONFIDENCE_WIDTH = 40, 62, 36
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
        if parent is not None and parent.isValid():
            return 0  # a row has no children
        return len(self.entries)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.AccessibleTextRole:
            entry = self.entries[index.row()]
            line = self.parent().line(entry)
            return ", ".join(filter(None, [_title(entry), line.grade, line.confidence, line.state]))
        return None


class _Painter(QStyledItemDelegate):
    """Paints a row: the thumbnail, the name and state above, and the grade below."""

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
        _paint_thumbnail(painter, frame, view.thumbnails.get(entry))
        upper = area.adjusted(_PICTURE_WIDTH + 6, 0, 0, -area.height() // 2)
        lower = upper.translated(0, upper.height())
        badge_width = _paint_badge(painter, upper, line)
        painter.setPen(ink)
        if line.confidence:
            right = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
            painter.drawText(lower, right, line.confidence)
            lower.adjust(0, 0, -_CONFIDENCE_WIDTH, 0)
        _write(painter, lower, line.grade)
        font = painter.font()
        painter.setFont(QFont(font.family(), font.pointSize(), QFont.Weight.Bold))
        _write(painter, upper.adjusted(0, 0, -badge_width - 4, 0), _title(entry))
        painter.restore()


def _paint_thumbnail(painter: QPainter, frame: QRect, picture: QPixmap | None) -> None:
    painter.fillRect(frame, QColor("#e8e8e8"))
    if picture is not None:
        fitted = QRect(frame)
        fitted.setSize(picture.size().scaled(frame.size(), Qt.AspectRatioMode.KeepAspectRatio))
        fitted.moveCenter(frame.center())
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawPixmap(fitted, picture)


def _paint_badge(painter: QPainter, area: QRect, line: Line) -> int:
    """Paint the slide's state at the right of `area`, and return the width that it takes."""
    badge = QRect(area)
    badge.setLeft(area.right() - painter.fontMetrics().horizontalAdvance(line.state) - 8)
    ground, letters = _BADGES[line.tone]
    painter.fillRect(badge, QColor(ground))
    painter.setPen(QColor(letters))
    painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, line.state)
    return int(badge.width())


def _write(painter: QPainter, area: QRect, text: str) -> None:
    # Long text is cut in the middle, because names tend to differ at their ends.
    fitted = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, area.width())
    painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, fitted)


def _title(entry: Entry) -> str:
    listed = entry.listed
    return listed.name if listed.name.startswith(listed.case) else f"{listed.case} · {listed.name}"


class SlideList(QTableView):
    """The rows of a worklist, each with a thumbnail, a grade and a state."""

    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.reviewer_view: ReviewerView | None = None
        self.current: Entry | None = None
        """The slide on screen, which a search may have taken out of the rows."""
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
        """The slides that the search has left, in the order of the rows."""
        return self._rows.entries

    def line(self, entry: Entry) -> Line:
        """Return what a slide's row says, and record that the reviewer has been shown it."""
        assert self.reviewer_view
        self.reviewer_view.note_shown(entry)
        return self.reviewer_view.line(entry)

    def paintEvent(self, event: Any) -> None:
        first, last = self.rowAt(0), self.rowAt(self.viewport().height() - 1)
        if self.reviewer_view and first >= 0:
            # The rows in view are recorded together, because each write waits for the disk.
            end = last + 1 if last >= 0 else len(self.entries)
            self.reviewer_view.note_shown(*self.entries[first:end])
        super().paintEvent(event)

    def load(self, reviewer_view: ReviewerView) -> None:
        """Take a new worklist. Its rows appear with `arrange`."""
        self.reviewer_view, self.current = reviewer_view, None
        self.in_case_order = in_case_order(reviewer_view.worklist)

    def arrange(self, order: Order, search: str) -> None:
        """Show the slides that match every word of `search`, in the given order."""
        if self.reviewer_view is None:
            return
        self._order, entries = order, self.in_case_order
        for word in search.casefold().split():
            entries = [
                one for one in entries if word in f"{_title(one)} {one.listed.site}".casefold()
            ]
        self._rows.beginResetModel()
        self._rows.entries = sorted(entries, key=self.reviewer_view.sort_key(order))
        self._rows.endResetModel()
        self._mark_current()

    def rearrange_the_rest(self) -> None:
        """Sort the rows below the current one again, as grades come in. The others stay put."""
        if self.reviewer_view and self._order != "case":
            start = self._row() + 1
            self.entries[start:] = sorted(
                self.entries[start:], key=self.reviewer_view.sort_key(self._order)
            )
        self.redraw()

    def upcoming(self) -> list[Entry]:
        """Return the slides after the current one, and then those before it."""
        row = self._row()
        return self.entries[row + 1 :] + self.entries[: max(row, 0)]

    def step(self, rows: int) -> None:
        """Choose the slide that is `rows` further down, stopping at either end."""
        if self.entries:
            row = min(max(self._row() + rows, 0), len(self.entries) - 1)
            self.choose(self.entries[row])

    def choose(self, entry: Entry) -> None:
        """Ask for a slide to be put on screen."""
        self.chosen.emit(entry)

    def set_current(self, entry: Entry | None) -> None:
        """Mark the row of the slide on screen."""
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
        """Return the row of the current slide, or -1 if it has none."""
        try:
            return self.entries.index(self.current)  # type: ignore[arg-type]
        except ValueError:
            return -1

    def _mark_current(self) -> None:
        self.setCurrentIndex(self._rows.index(self._row()))
        self.redraw()

    def _on_pressed(self, index: QModelIndex) -> None:
        self.choose(self.entries[index.row()])
