"""The curve along the middle of a piece of tissue, and places measured along it."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

Values = NDArray[np.float64]

_GRID_UM = 70
_STEP_UM = 3 * _GRID_UM  # between the points of a line
# Dilating with these two in turn grows an octagon, which is close to a circle.
_FRONTS = (cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)), np.ones((3, 3), np.uint8))
_SLANT = 0.35
_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class CentreLine:
    """A curve along the middle of a piece of tissue."""

    points: Values
    """The curve's points in microns, from one tip to the other."""

    @classmethod
    def of(cls, piece: Any) -> Self:
        """Return the centre line of a shapely polygon."""
        if (middle := _middle(piece)) is not None:
            return cls(middle)._to_tips(piece)
        corners = shapely.get_coordinates(shapely.oriented_envelope(piece))[:3]
        return cls.straight(piece, max(np.diff(corners, axis=0), key=np.linalg.norm))

    @classmethod
    def straight(cls, piece: Any, heading: Values) -> Self:
        """Return a straight line through a piece that is too short to bend."""
        centre = np.array(piece.centroid.coords[0])
        return cls(np.array([centre, centre + heading]))._to_tips(piece)

    def _to_tips(self, piece: Any) -> Self:
        """Return the line, extended or cut back to the piece's two ends."""
        along, aside = self.locate(shapely.get_coordinates(shapely.segmentize(piece, _GRID_UM)))
        # The corner of a slanted end reaches further than the core is long.
        slant = np.minimum(_SLANT * np.abs(aside), np.ptp(along) / 4)
        start, end = (along + slant).min(), (along - slant).max()
        first, last = self.place(np.array([start, end]))[0]
        inner = self.points[1:-1][(self.marks[1:-1] > start) & (self.marks[1:-1] < end)]
        return type(self)(np.vstack([first, inner, last]))

    @property
    def marks(self) -> Values:
        """The distance of each point from the first."""
        return np.r_[0, np.linalg.norm(np.diff(self.points, axis=0), axis=1).cumsum()]

    @property
    def length(self) -> float:
        return float(self.marks[-1])

    def place(self, along: Values) -> tuple[Values, Values]:
        """Return the points at these distances, and the line's direction there.

        Beyond its ends, the line runs on straight.
        """
        marks = self.marks
        part = np.clip(np.searchsorted(marks, along) - 1, 0, len(marks) - 2)
        heading = (np.diff(self.points, axis=0) / np.diff(marks)[:, None])[part]
        return self.points[part] + heading * (along - marks[part])[:, None], heading

    def locate(self, points: Values) -> tuple[Values, Values]:
        """Return how far along the line each point lies, and how far to its side."""
        marks = self.marks
        middles = (self.points[1:] + self.points[:-1]) / 2
        squares = np.square(middles).sum(axis=1)
        blocks = np.array_split(points, len(points) // _AT_ONCE + 1)
        part = np.concatenate([(squares - 2 * one @ middles.T).argmin(axis=1) for one in blocks])
        x, y = (np.diff(self.points, axis=0) / np.diff(marks)[:, None])[part].T
        right, down = (points - self.points[part]).T
        return marks[part] + right * x + down * y, down * x - right * y


def _middle(piece: Any) -> Values | None:
    """Return the centres of slices across the piece, or None if it is too short.

    A slice holds the places that lie equally far, through the tissue, from the piece's two ends.
    """
    corner = np.array(piece.bounds[:2]) - 2 * _GRID_UM
    width, height = ((piece.bounds[2:] - corner) / _GRID_UM + 4).astype(int)
    mask = np.zeros((height, width), np.uint8)
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(piece)]
    cv2.fillPoly(mask, [np.rint((ring - corner) / _GRID_UM).astype(np.int32) for ring in rings], 1)
    places = np.argwhere(mask)
    sweeps = [np.zeros(len(places))]
    for _ in range(3):  # the farthest place from anywhere is an end
        sweeps.append(_GRID_UM * _steps_from(places[sweeps[-1].argmax()], mask))
    length = sweeps[-1].max()
    # The sweeps start at a corner, so the slices near the tips are askew.
    margin = 0.6 * piece.area / max(length, 1)
    count = round((length - 2 * margin) / _STEP_UM)
    if count < 4:
        return None
    through = (sweeps[-2] - sweeps[-1] + length) / 2
    slices = np.floor((through - margin) / (length - 2 * margin) * count).astype(int)
    inner = (slices >= 0) & (slices < count)
    sums = np.column_stack([np.bincount(slices[inner], axis) for axis in places[inner].T[::-1]])
    sizes = np.bincount(slices[inner])
    middle = sums[sizes > 0] / sizes[sizes > 0, None] * _GRID_UM + corner
    for _ in range(4):  # a ragged edge must not lengthen the core
        middle[1:-1] = (middle[:-2] + 2 * middle[1:-1] + middle[2:]) / 4
    return middle


def _steps_from(start: NDArray[Any], mask: NDArray[np.uint8]) -> Values:
    """Return the distance from `start` to each pixel of the mask, going through the mask.

    SciPy can do this, but importing it would slow every start.
    """
    reached, rounds = np.zeros_like(mask), np.zeros(mask.shape, np.float32)
    reached[tuple(start)], sizes = 1, [-1, -1]
    while (size := cv2.countNonZero(reached)) != sizes[-2]:
        sizes.append(size)
        cv2.accumulate(reached, rounds)
        reached = cv2.dilate(reached, _FRONTS[len(sizes) % 2]) & mask
    return np.where(reached, rounds.max() - rounds, 0)[mask > 0].astype(np.float64)
