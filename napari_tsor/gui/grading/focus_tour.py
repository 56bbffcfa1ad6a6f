"""Stepping through a slide's suspicious regions, the worst first."""

from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QHBoxLayout, QPushButton, QShortcut, QWidget

from napari_tsor.gui.grading.overlays import Overlays
from napari_tsor.gui.parts import Text, fill
from napari_tsor.prostate.findings.types import Focus
from napari_tsor.prostate.outputs.pictures import describe_focus

_NARROWEST_UM, _WIDEST_UM = 600, 2500  # of the view; at more, glands cannot be made out


class FocusTour(QWidget):
    """Two buttons that move the view from one focus to the next."""

    def __init__(self, overlays: Overlays, keys_of: QWidget) -> None:
        super().__init__()
        self._overlays = overlays
        self._foci: tuple[Focus, ...] = ()
        self._at: int | None = None
        self._with_patterns = True
        self.previous, self.next = QPushButton("Previous"), QPushButton("Next focus")
        self.text = Text()
        self._keys = []
        for button, key, step in ((self.previous, "[", -1), (self.next, "]", 1)):
            button.setToolTip(f"Suspicious regions, the worst first. Key: {key}")
            button.clicked.connect(lambda _, step=step: self.move_by(step))
            self._keys.append(QShortcut(QKeySequence(key), keys_of))
            self._keys[-1].activated.connect(button.click)
        fill(self, QHBoxLayout(), (self.previous, self.next, self.text))
        self.layout().setStretchFactor(self.text, 1)

    def show_foci(self, foci: tuple[Focus, ...], *, with_patterns: bool = True) -> None:
        """Offer these foci. The tour keeps its place if they have not changed."""
        for part in (self.previous, self.next, *self._keys):
            part.setEnabled(bool(foci))
        if (foci, with_patterns) != (self._foci, self._with_patterns) or self._at is None:
            self._foci, self._with_patterns, self._at = foci, with_patterns, None
            self.text.say(f"{len(foci)} to look at" if foci else "Nothing suspicious")

    def move_by(self, step: int) -> None:
        """Go to the next focus (1) or the previous one (-1)."""
        if self._at is None:
            self._at = 0 if step > 0 else len(self._foci) - 1
        else:
            self._at = (self._at + step) % len(self._foci)
        focus = self._foci[self._at]
        what = describe_focus(focus, with_pattern=self._with_patterns)
        self.text.say(f"{self._at + 1} of {len(self._foci)}: {what}")
        left, top, right, bottom = focus.bounds
        side = max(right - left, bottom - top, _NARROWEST_UM)
        x, y = focus.centre if side > _WIDEST_UM else ((left + right) / 2, (top + bottom) / 2)
        half = min(side, _WIDEST_UM) / 2
        self._overlays.look_at((x - half, y - half, x + half, y + half))
