"""The worklist's keys. While a worklist is open, a key that decides has no other meaning."""

from collections.abc import Callable, Mapping
from typing import Any

from napari.settings import get_settings
from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QShortcut, QWidget

from napari_tsor.gui.napari_compat import rebind_action

Actions = Mapping[str, Callable[[], object]]

HELP = (
    "Anywhere but in a text box: A accepts, 0–5 give a grade group, X marks a slide that cannot be "
    "graded, U withdraws, N writes a note. A key changes a saved decision only after Enter, and "
    "does nothing while you use another panel.\n"
    "In the list: ↓ ↑ move, and Space goes to the next slide with no decision. Page Down and Page "
    "Up move from anywhere."
)
IGNORED = "That key works only in the Worklist. Click its tab or its list first."
_HINT = "Worklist: 0–5 grade, A accept, X cannot be graded, U withdraw, N note"


def bind(
    widget: QWidget, actions: Actions, *, anywhere: bool = False, repeats: bool = False
) -> list[Any]:
    """Return shortcuts that act while `widget` has the focus, or `anywhere` in its window."""
    context = Qt.ShortcutContext.WindowShortcut if anywhere else Qt.ShortcutContext.WidgetShortcut
    shortcuts = []
    for key, action in actions.items():
        shortcut = QShortcut(QKeySequence(key), widget)
        shortcut.setContext(context)
        shortcut.setAutoRepeat(repeats)
        shortcut.activated.connect(action)
        shortcuts.append(shortcut)
    return shortcuts


class WindowKeys:
    """Takes keys from napari for a time, along with the hints and tooltips that name them.

    A text box still gets the characters that are typed into it.
    """

    def __init__(self, viewer: Any, actions: Actions) -> None:
        self._viewer, self._actions = viewer, actions
        self._shortcuts: list[Any] = []
        self._taken_from: list[str] = []

    def take(self, window: QWidget) -> None:
        """Make the keys run the worklist's actions, and not napari's, throughout `window`."""
        if self._shortcuts:
            return
        self._shortcuts = bind(window, self._actions, anywhere=True)
        for action, keys in get_settings().shortcuts.shortcuts.items():
            others = [key for key in keys if str(key) not in self._actions]
            if len(others) < len(keys):
                self._taken_from.append(action)
                rebind_action(action, others)
        self._viewer.events.help.connect(self._replace_hint, position="last")
        self._replace_hint()

    def give_back(self) -> None:
        """Restore napari's own keys and hints."""
        if not self._shortcuts:
            return
        while self._shortcuts:
            shortcut = self._shortcuts.pop()
            shortcut.setEnabled(False)
            shortcut.deleteLater()
        while self._taken_from:
            action = self._taken_from.pop()
            rebind_action(action, get_settings().shortcuts.shortcuts.get(action, []))
        self._viewer.events.help.disconnect(self._replace_hint)
        layer = self._viewer.layers.selection.active
        self._viewer.help = "" if layer is None else layer.help

    def _replace_hint(self) -> None:
        self._viewer.help = _HINT
