"""Small pieces that the panels share."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import (
    QDockWidget,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMainWindow,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from napari_tsor.slides.source import Rgb

DEVICES = {"Automatic": "auto", "CPU": "cpu", "NVIDIA GPU": "cuda", "Apple GPU": "mps"}

# Each sets its own background, so it reads the same in both themes.
BOX = "padding: 5px; border-radius: 3px;"
GOOD = f"{BOX} background: #1f5f8b; color: white;"
CAUTION = f"{BOX} background: #f2c14e; color: black;"
STOP = f"{BOX} background: #9e2a2b; color: white;"


class Text(QLabel):
    """Wrapping text that is never taken for markup, and takes no room while it is empty."""

    def __init__(self, text: str = "", style: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setMinimumWidth(90)  # a long file name must not widen the dock
        self.setStyleSheet(style)
        self.say(text)

    def say(self, text: str) -> None:
        """Show this text, or hide the label if the text is empty."""
        self.setText(text)
        # Showing a label that has no parent yet would open it as a window.
        if not text or self.parent() is not None:
            self.setVisible(bool(text))


class ShortTitled:
    """A mixin that drops the plugin's name from a panel's title, so that several tabs fit."""

    def showEvent(self: Any, event: Any) -> None:
        super().showEvent(event)  # type: ignore[misc]
        if isinstance(dock := self.parent(), QDockWidget):
            dock.setWindowTitle(dock.windowTitle().removesuffix(" (napari-tsor)"))


class Tabbed(ShortTitled):
    """A mixin that makes a panel a tab beside the plugin's other panels.

    napari's menu would stack them until none fits.
    """

    _has_joined = False

    def showEvent(self: Any, event: Any) -> None:
        super().showEvent(event)
        if not self._has_joined and isinstance(self.parent(), QDockWidget):
            self._has_joined = True
            QTimer(self, singleShot=True, timeout=self._join).start()

    def _join(self: Any) -> None:
        dock = self.parent()
        if dock is None or not isinstance(window := dock.parent(), QMainWindow):
            return
        for other in window.findChildren(QDockWidget):
            if (
                other is not dock
                and isinstance(other.widget(), Tabbed)
                and other.isVisible()
                and not window.tabifiedDockWidgets(dock)
                and window.dockWidgetArea(other) == window.dockWidgetArea(dock)
            ):
                window.tabifyDockWidget(other, dock)
                dock.raise_()


class Dock(Tabbed, QScrollArea):
    """A dock widget that is one column, which scrolls where the screen is short."""

    def __init__(self) -> None:
        super().__init__()
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(360)

    def set_content(self, *widgets: QWidget, footer: tuple[QWidget, ...] = ()) -> None:
        """Lay the widgets out from the top, and the footer at the bottom."""
        content = column(*widgets, *footer)
        content.layout().insertStretch(len(widgets), 1)
        content.layout().setContentsMargins(6, 4, 6, 4)
        content.setMinimumWidth(300)  # squeezed, where it would otherwise be cut off
        self.setWidget(content)

    def sizeHint(self) -> QSize:
        return QSize(360, 720)


def open_dock(viewer: Any, name: str) -> Any:
    """Open one of this plugin's panels as the tab in front, and return its widget."""
    dock, widget = viewer.window.add_plugin_dock_widget("napari-tsor", name, tabify=True)
    dock.show()
    dock.raise_()
    return widget


def replace_options(message: str, control_for: Callable[[str], str | None]) -> str:
    """Return a message with each `--option` of a command replaced by a panel's control for it.

    `control_for` is given the setting's name, such as "batch_size". An option for which it has no
    answer stays as it is.
    """

    def replacement(option: re.Match[str]) -> str:
        return control_for(option[1].replace("-", "_")) or option[0]

    return re.sub(r"(?<![\w/\\-])--([a-z-]+)", replacement, message)


def row(*widgets: QWidget, stretch: QWidget | None = None) -> QWidget:
    """Return a widget that holds these side by side. Spare width goes to `stretch`."""
    holder = _holding(QHBoxLayout(), widgets)
    if stretch is not None:
        holder.layout().setStretchFactor(stretch, 1)
    return holder


def column(*widgets: QWidget) -> QWidget:
    """Return a widget that holds these one above the other."""
    return _holding(QVBoxLayout(), widgets)


def fill(holder: QWidget, layout: QLayout, widgets: tuple[QWidget, ...]) -> QWidget:
    """Give `holder` a compact layout with these widgets in it, and return `holder`."""
    holder.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def _holding(layout: QLayout, widgets: tuple[QWidget, ...]) -> QWidget:
    return fill(QWidget(), layout, widgets)


def pixmap(picture: Rgb) -> QPixmap:
    """Return an RGB array as a Qt picture."""
    height, width, _ = picture.shape
    data = np.ascontiguousarray(picture).tobytes()
    return QPixmap.fromImage(QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888))
