"""The window that `tsor view` and `tsor demo` open."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_tsor.errors import TsorError
from napari_tsor.prostate.evaluation.results import read_evaluation
from napari_tsor.prostate.model_card import read_card
from napari_tsor.slides.slide import Slide


def run_window(
    slides: Sequence[Path],
    model: Path | None,
    evaluation: Path | None = None,
    worklist: Path | None = None,
    *,
    demo: bool = False,
) -> None:
    """Open napari with these slides and panels, and return when the window is closed."""
    # A mistyped path is better told at the prompt than after the window has opened.
    for path in slides:
        Slide(path).close()
    if model:
        read_card(model)
    if worklist:
        worklist.stat()
    if evaluation:
        read_evaluation(evaluation)
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        raise TsorError("There is no screen to open a window on. `tsor grade` needs none.")
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise TsorError(
            'Qt is not installed. In the project\'s folder, run: pip install ".[pyqt5]"'
        ) from error
    import napari

    from napari_tsor.gui.napari_compat import hide_qt5_notice
    from napari_tsor.gui.parts import open_dock

    hide_qt5_notice()
    warnings.filterwarnings("ignore", "System theme detection")
    viewer = napari.Viewer(title="napari-tsor demo (synthetic data)" if demo else "napari-tsor")
    # Each full collection would otherwise walk all of napari's objects, and pause the window.
    # Panels and slides come afterwards, so that they can still be freed.
    gc.freeze()
    open_panel(viewer, slides, model, demo=demo)
    if worklist:
        open_dock(viewer, "Worklist").open(worklist)
    if evaluation:
        open_dock(viewer, "Evaluate model").prepare({"out": evaluation.absolute()})
    napari.run()


def open_panel(
    viewer: Any, slides: Sequence[Path], model: Path | None, *, demo: bool = False
) -> Any:
    """Add the navigator and the Grade biopsy panel to a viewer, and return the panel."""
    from napari_tsor.gui.parts import open_dock
    from napari_tsor.gui.window.workspace import add_navigator, open_slides_unasked

    add_navigator(viewer)
    open_slides_unasked(viewer)
    widget = open_dock(viewer, "Grade biopsy")
    if model:
        widget.model.choose(model)
    for path in slides:
        widget.slide.open(path)
    if demo:
        from napari_tsor.gui.window.demo_tabs import add_sample_worklist, add_simulated_cohort

        widget.demo_job.finished.connect(
            lambda made: add_sample_worklist(viewer, made.slide.parent)
        )
        widget.start_demo()
        add_simulated_cohort(viewer)
    return widget
