"""Every use of napari's private names.

napari may rename any of them in any release. Each function here then does nothing, or returns a
harmless answer, so that one convenience is lost and the product still starts.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from qtpy.QtWidgets import QMainWindow


def unwrap(viewer: Any) -> Any:
    """Return the viewer behind the proxy that napari hands to a plugin."""
    return getattr(viewer, "__wrapped__", viewer)


def main_window(viewer: Any) -> Any:
    """Return the viewer's `QMainWindow`, or None if it cannot be found."""
    window = getattr(unwrap(viewer).window, "_qt_window", None)
    # A proxy that could not be unwrapped would pass `isinstance`, and Qt would refuse it.
    return window if issubclass(type(window), QMainWindow) else None


def is_closed_by_script(window: Any) -> bool:
    """Return whether `viewer.close()`, and not the user, is closing this `QMainWindow`."""
    canvas = getattr(window, "_qt_viewer", None)
    return canvas is not None and not canvas.isVisible()  # `viewer.close()` hides it first


def intercept_opening(viewer: Any, open_file: Callable[[str, Callable[..., None]], None]) -> None:
    """Have `open_file` open each file that is dropped on the window or chosen in the File menu.

    It is given the file's name and a function that opens the file in napari's way, which takes an
    optional `plugin`. Stacks, and files for which the user chose a reader, are left to napari.
    """
    canvas: Any = getattr(unwrap(viewer).window, "_qt_viewer", None)
    napari_open = getattr(canvas, "_qt_open", None)
    if napari_open is None:
        return

    def open_files(
        filenames: list[str], stack: Any, choose_plugin: bool = False, **options: Any
    ) -> None:
        if stack or choose_plugin or options.get("plugin"):
            napari_open(filenames, stack, choose_plugin, **options)
            return
        for name in filenames:
            open_file(name, partial(napari_open, [name], stack, **options))

    canvas._qt_open = open_files


def hide_qt5_notice() -> None:
    """Keep napari 0.9 from announcing that PyQt5 is deprecated, which users cannot act on."""
    try:
        from napari._qt import qt_main_window
    except ImportError:
        return
    qt_main_window.SHOW_QT_WARNING = False


def rebind_action(action: str, keys: Sequence[Any]) -> None:
    """Bind one of napari's actions to these keys alone, without changing the user's settings."""
    try:
        from napari.utils.action_manager import action_manager

        unbind, bind = action_manager.unbind_shortcut, action_manager.bind_shortcut
    except (ImportError, AttributeError):
        return
    unbind(action)
    for key in keys:
        bind(action, key)
