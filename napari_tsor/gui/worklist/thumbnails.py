"""Small pictures of the bare slides, made only for the rows that are on screen."""

from collections import OrderedDict
from pathlib import Path

import numpy as np
from qtpy.QtCore import QObject, Signal
from qtpy.QtGui import QPixmap

from napari_tsor.errors import SlideError
from napari_tsor.gui.parts import pixmap
from napari_tsor.gui.worklist.background import Background
from napari_tsor.prostate.review.worklist import Entry
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import Rgb

_SIDE = 192
_KEPT = 500
_A_SCREENFUL = 30
_Key = tuple[Path, str]  # a file and its stamp, which a repaired copy changes too


class Thumbnails(QObject):
    """Reads thumbnails in the background, and keeps those that were used last."""

    arrived = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._reader = Background(self)
        self._made: OrderedDict[_Key, QPixmap | None] = OrderedDict()
        self._wanted: list[_Key] = []

    def get(self, entry: Entry) -> QPixmap | None:
        """Return a slide's thumbnail. If it is not ready, return None and emit `arrived` later."""
        key = (entry.listed.path, entry.stamp)
        if key in self._made:
            self._made.move_to_end(key)
            return self._made[key]
        if key not in self._wanted and entry.fingerprint and not entry.missing:
            self._wanted = [*self._wanted[-_A_SCREENFUL:], key]
            self._read_next()
        return None

    def _read_next(self) -> None:
        if self._wanted and not self._reader.is_busy:
            key = self._wanted[-1]  # the rows that were scrolled past can wait
            self._reader.run(lambda: (key, _thumbnail(key[0])), self._keep)

    def _keep(self, made: tuple[_Key, Rgb | None]) -> None:
        key, picture = made
        self._wanted = [other for other in self._wanted if other != key]
        self._made[key] = None if picture is None else pixmap(picture)
        if len(self._made) > _KEPT:
            self._made.popitem(last=False)
        self.arrived.emit()
        self._read_next()


def _thumbnail(path: Path) -> Rgb | None:
    """Return a small picture with its long side across, or None if the slide is unreadable."""
    try:
        with Slide(path, allow_gaps=True) as slide:
            picture = slide.overview(_SIDE)
    except SlideError:
        return None
    height, width = picture.shape[:2]
    return np.rot90(picture) if height > width else picture
