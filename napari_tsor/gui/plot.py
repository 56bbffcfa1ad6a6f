"""A matplotlib figure in a dock, in the colours of napari's theme."""

from typing import Any

import qtpy  # noqa: F401  (matplotlib uses the Qt binding that is already loaded)
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from napari.utils.theme import get_theme
from qtpy.compat import isalive

from napari_tsor.reports.figures import Draw, style


class Plot(FigureCanvasQTAgg):
    """A canvas that draws its figure again whenever napari's theme changes."""

    def __init__(self, viewer: Any, height: int = 260) -> None:
        super().__init__(Figure(dpi=100, layout="constrained"))
        self._viewer = viewer
        self._draw_figure: Draw | None = None
        self.setFixedHeight(height)
        self.setMinimumWidth(240)
        viewer.events.theme.connect(self._refill)
        self._refill()

    def show_figure(self, draw: Draw | None) -> None:
        """Show the figure that `draw` fills, or an empty one."""
        self._draw_figure = draw
        self._refill()

    def draw(self) -> None:
        try:
            with self._style():  # ticks are made as they are drawn
                super().draw()
        except RuntimeError:
            # The garbage collector can delete a closed panel in the middle of this drawing.
            if isalive(self):
                raise

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # the dock scrolls instead

    def _refill(self) -> None:
        self.figure.clear()
        self.figure.set_facecolor(get_theme(self._viewer.theme).background.as_hex())
        if self._draw_figure:
            with self._style():
                self._draw_figure(self.figure)
        self.draw_idle()

    def _style(self) -> Any:
        theme = get_theme(self._viewer.theme)
        return style(theme.text.as_hex(), theme.background.as_hex(), points=8)
