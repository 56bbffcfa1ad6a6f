"""The demo's other panels. Each is an empty tab until it is chosen, so the biopsy comes first."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QTimer

from napari_tsor.gui.parts import Text, open_dock


def add_simulated_cohort(viewer: Any) -> None:
    """Add a CRC risk tab that opens the simulated cohort when it is first chosen."""

    def fill(risk: Any) -> None:
        if risk.table.columns.isHidden():
            risk.table.open_sample()

    _add_tab(viewer, "CRC risk", fill)


def add_sample_worklist(viewer: Any, slides: Path) -> None:
    """Add a Worklist tab that opens this folder of slides when it is first chosen."""
    _add_tab(viewer, "Worklist", lambda worklist: worklist.open(slides))


def _add_tab(viewer: Any, name: str, fill: Callable[[Any], None]) -> None:
    if any(title.startswith(name) for title in viewer.window.dock_widgets):
        return
    tab = viewer.window.add_dock_widget(Text("Opening…"), name=name, tabify=True)
    open_dock(viewer, "Grade biopsy")

    def replace() -> None:
        if tab.visibleRegion().isEmpty():
            return
        tab.visibilityChanged.disconnect(soon)
        widget = open_dock(viewer, name)
        viewer.window.remove_dock_widget(tab)
        fill(widget)

    later = QTimer(tab, singleShot=True, timeout=replace)
    soon = tab.visibilityChanged.connect(lambda: later.start())
