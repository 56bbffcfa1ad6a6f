"""Serving a viewer: decoding on every core, reading ahead, and a draft where exact is slow."""

import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from napari_tsor.errors import SlideError
from napari_tsor.slides.display.channels import contrast_limits
from napari_tsor.slides.display.pyramid import Place, Pyramid
from napari_tsor.slides.mosaic import paste_tiles, tile_box
from napari_tsor.slides.source import Box, Pixels

_HELPERS = max(1, min(os.cpu_count() or 1, 8) - 1)
_NOW = ThreadPoolExecutor(_HELPERS, "tiles")
_LATER = ThreadPoolExecutor(_HELPERS, "tiles-ahead")
_PATIENCE_S = 0.2
_PATIENCE_WHILE_DRAFTING_S = 0.02
_REDRAW_EVERY_S = 0.4
_REST_BEFORE_ZOOM_S = 0.15
_MARGIN = 256
_FIRST_VIEW_SIDE = 2048


class _TileQueue:
    """A queue of tiles that any number of threads make, in order, until it is stopped."""

    def __init__(self, pyramid: Pyramid, places: Iterable[Place]) -> None:
        self.stopped = threading.Event()
        self._pyramid, self._places = pyramid, iter(places)
        self._busy = 0
        self._change = threading.Condition()

    def step(self) -> bool:
        """Make the next tile, and return whether there was one."""
        with self._change:
            place = None if self.stopped.is_set() else next(self._places, None)
            if place is None:
                return False
            self._busy += 1
        try:
            self._pyramid.tile(place)
        finally:
            with self._change:
                self._busy -= 1
                self._change.notify_all()
        return True

    def run(self, until: float = math.inf) -> bool:
        """Make tiles until the given time, and return whether the end was reached."""
        while time.monotonic() < until:
            if not self.step():
                return True
        return False

    def stop_and_wait(self) -> None:
        self.stopped.set()
        with self._change:
            self._change.wait_for(lambda: not self._busy)


class SlideView:
    """A slide that is open in a viewer."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.pyramid = Pyramid(path)
        self.slide, self.levels = self.pyramid.slide, self.pyramid.levels
        self.on_sharper: Callable[[], None] | None = None
        """What to call, from any thread, when a draft can be improved. Drafts need it."""
        self._ahead: dict[Hashable, _TileQueue] = {}
        self._last_view: dict[Hashable, tuple[int, Box]] = {}
        self._foreseen: dict[Hashable, tuple[tuple[int, Box], Pixels]] = {}
        self._drafting: set[Hashable] = set()
        self._redrawn_at = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return SlideView, (self.slide.path,)

    def read(self, level: int, box: Box, channel: int = 0) -> Pixels:
        """Return the exact pixels of a region, however long they take."""
        self._prepare(level, box, channel, math.inf)
        return self.pyramid.read(level, box, channel)

    def show(self, level: int, box: Box, channel: int = 0, *, viewer: str = "canvas") -> Pixels:
        """Return a region for a screen, as a draft if the exact pixels are slow to make.

        What that `viewer` may ask for next is then prepared.
        """
        lane = (viewer, channel)
        if earlier := self._ahead.get(lane):
            earlier.stopped.set()
        wanted, picture = self._foreseen.pop(lane, (None, None))
        if picture is not None and wanted == (level, box):
            self._read_ahead(lane, level, box, channel)
            return picture
        patience = _PATIENCE_WHILE_DRAFTING_S if self._drafting else _PATIENCE_S
        if self._prepare(level, box, channel, patience if self.on_sharper else math.inf):
            self._drafting.discard(lane)
            picture = self.pyramid.read(level, box, channel)
            if viewer == "canvas":
                self._read_ahead(lane, level, box, channel)
            return picture
        self._drafting.add(lane)
        picture = self._draft(level, box, channel)
        rest = _TileQueue(self.pyramid, self.pyramid.missing(level, box, channel))
        self._start(lane, rest, sharpens=True)
        return picture

    def overview_level(self) -> int:
        """Return the smallest level that is more than an icon."""
        last = len(self.levels) - 1
        is_icon = self.levels[last].factor == 0
        return last - 1 if is_icon else last

    def whole(self, level: int) -> Box:
        """Return the box that covers a whole level."""
        return 0, 0, self.levels[level].width, self.levels[level].height

    def contrast(self, channel: int) -> tuple[float, float]:
        """Return a channel's display limits, from the overview and its brightest tile."""
        last, full = len(self.levels) - 1, self.levels[0]
        overview = np.nan_to_num(self.read(last, self.whole(last), channel), posinf=0, neginf=0)
        row, column = np.unravel_index(cv2.blur(overview, (5, 5)).argmax(), overview.shape)
        place = (
            int((row + 0.5) * full.height / overview.shape[0]) // full.tile_height,
            int((column + 0.5) * full.width / overview.shape[1]) // full.tile_width,
        )
        detail = self.pyramid.read(0, tile_box(full, *place), channel)
        return contrast_limits(overview, detail)

    def release(self, *, keep_tiles: bool = False) -> None:
        """Stop reading ahead, and close the file."""
        while self._ahead:
            self._ahead.popitem()[1].stop_and_wait()
        self._drafting.clear()
        self._foreseen.clear()
        self.pyramid.release(keep_tiles=keep_tiles)

    def _prepare(self, level: int, box: Box, channel: int, patience: float) -> bool:
        """Make a region's tiles on every core, and return whether `patience` seconds sufficed."""
        missing = self.pyramid.missing(level, box, channel)
        first = next(missing, None)
        if first is None:
            return True
        work = _TileQueue(self.pyramid, itertools.chain([first], missing))
        until = time.monotonic() + patience
        helpers = [_NOW.submit(work.run, until) for _ in range(_HELPERS)]
        in_time = work.run(until)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return in_time

    def _draft(self, level: int, box: Box, channel: int) -> Pixels:
        """Return the tiles that are ready, over an enlargement of a coarser level that is."""
        x, y, width, height = box
        grid, last = self.levels[level], len(self.levels) - 1
        for coarser in range(min(level + 1, last), last + 1):
            around = self._at_level(box, level, coarser)
            if next(self.pyramid.missing(coarser, around, channel), None) is None:
                break
        across = self.levels[coarser].width / grid.width
        down = self.levels[coarser].height / grid.height
        placing = [
            [across, 0, (x + 0.5) * across - 0.5 - around[0]],
            [0, down, (y + 0.5) * down - 0.5 - around[1]],
        ]
        picture = cv2.warpAffine(
            self.pyramid.read(coarser, around, channel),
            np.array(placing),
            (width, height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

        def ready(row: int, column: int) -> Pixels | None:
            return self.pyramid.ready_tile((level, row, column, channel))

        return paste_tiles(picture, x, y, grid, ready)

    def _at_level(self, box: Box, level: int, other: int) -> Box:
        """Return the box of another level that covers a box of this one."""
        grid, target = self.levels[level], self.levels[other]
        x, y, width, height = box
        left, top = x * target.width // grid.width, y * target.height // grid.height
        right = -(-(x + width) * target.width // grid.width)
        bottom = -(-(y + height) * target.height // grid.height)
        return left, top, right - left, bottom - top

    def _read_ahead(self, lane: Hashable, level: int, box: Box, channel: int) -> None:
        """Start making the tiles that the next pan or zoom would need."""
        x, y, width, height = box
        earlier_level, (left, top, _, _) = self._last_view.get(lane, (level, box))
        self._last_view[lane] = level, box
        grid, onward = self.levels[level], (2 * x - left, 2 * y - top, width, height)
        is_panning = (
            earlier_level == level
            and 0 < max(abs(x - left), abs(y - top)) <= 2 * _MARGIN
            and 0 <= onward[0] <= grid.width - width
            and 0 <= onward[1] <= grid.height - height
        )
        around = (x - _MARGIN, y - _MARGIN, width + 2 * _MARGIN, height + 2 * _MARGIN)
        middle = (x + width // 4, y + height // 4, width // 2, height // 2)
        wider = (x - width // 4, y - height // 4, width * 3 // 2, height * 3 // 2)

        def places() -> Iterator[Place]:
            if is_panning:  # a steady pan asks next for the same step again
                yield from self.pyramid.missing(level, onward, channel)
                self._foreseen[lane] = (level, onward), self.pyramid.read(level, onward, channel)
            yield from self.pyramid.missing(level, around, channel)
            # While the view moves, the cores are better spent on drawing it.
            if work.stopped.wait(rested_at - time.monotonic()):
                return
            for other, part in ((level - 1, middle), (level + 1, wider)):
                if 0 <= other < len(self.levels):
                    there = self._at_level(part, level, other)
                    yield from self.pyramid.missing(other, there, channel)

        rested_at = time.monotonic() + _REST_BEFORE_ZOOM_S
        work = _TileQueue(self.pyramid, places())
        self._start(lane, work, sharpens=False)

    def _start(self, lane: Hashable, work: _TileQueue, *, sharpens: bool) -> None:
        """Work through a queue in the background. With `sharpens`, ask for redraws meanwhile."""

        def turn() -> None:
            # Short turns share the threads among channels, and let the program end.
            finished = work.run(time.monotonic() + 0.05)
            if work.stopped.is_set():
                return
            due = finished or time.monotonic() > self._redrawn_at + _REDRAW_EVERY_S
            if sharpens and due and self.on_sharper:
                self._redrawn_at = time.monotonic()
                self.on_sharper()
            if not finished:
                with suppress(RuntimeError):  # the interpreter is shutting down
                    _LATER.submit(turn)

        self._ahead[lane] = work
        for _ in range(_HELPERS):
            _LATER.submit(turn)


def warm(path: Path) -> None:
    """Decode what a viewer will first show of a slide. Call it from a background thread."""
    with suppress(SlideError):  # opening it for real will say why
        view = SlideView(path)
        until = time.monotonic() + 2
        for level in reversed(range(len(view.levels))):
            box = view.whole(level)
            if view.slide.source.is_rgb and box[2] * box[3] <= _FIRST_VIEW_SIDE**2:
                _TileQueue(view.pyramid, view.pyramid.missing(level, box, 0)).run(until)
        view.release(keep_tiles=True)
