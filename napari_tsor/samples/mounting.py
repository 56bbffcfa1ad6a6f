"""Bends a straightened core onto the glass, at any pixel size."""

import math

import cv2
import numpy as np

from napari_tsor.samples.canvas import CANVAS_MPP, Canvas, Pixels
from napari_tsor.samples.geometry import GLASS, CoreAxis, Floats
from napari_tsor.samples.stain import Stain

_TILE = 128
_NODE_STEP = 16
"""The bend is solved this many pixels apart, and interpolated between."""


def mount(
    image: Pixels,
    pattern_map: Pixels,
    mpp: float,
    *,
    canvas: Canvas,
    patterns: Pixels,
    curve: CoreAxis,
    stain: Stain,
) -> None:
    """Add one core to a slide's image and pattern map."""
    colours = stain.colour(canvas.dye)
    glass = stain.glass.tolist()
    # Coarse pixels are averaged from fine ones, exactly as a grader would average a fine slide.
    oversample = math.ceil(mpp / CANVAS_MPP - 1e-6)

    tops, lefts = np.mgrid[: image.shape[0] : _TILE, : image.shape[1] : _TILE].reshape(2, -1)
    corners = (lefts + 1j * tops) * mpp
    centres = corners + _TILE * mpp * (0.5 + 0.5j)
    distances = np.abs(centres[:, None] - curve.points[::5]).min(axis=1)
    near = distances < canvas.layout.reach + _TILE * mpp * 0.75
    steps = np.arange(-_NODE_STEP / 2, _TILE + _NODE_STEP, _NODE_STEP) * mpp
    nodes = curve.straighten(corners[near, None, None] + steps + 1j * steps[:, None])
    sources = canvas.to_pixels(nodes).astype(np.float32)

    for top, left, source in zip(tops[near], lefts[near], sources, strict=True):
        window = np.s_[top : top + _TILE, left : left + _TILE]
        rows, columns = pattern_map[window].shape
        fine = cv2.remap(
            colours, _spread(source, oversample), None, cv2.INTER_LINEAR, borderValue=glass
        )
        tile = cv2.resize(fine, (_TILE, _TILE), interpolation=cv2.INTER_AREA)
        labels = cv2.remap(patterns, _spread(source, 1), None, cv2.INTER_NEAREST, borderValue=GLASS)
        np.minimum(image[window], tile[:rows, :columns], out=image[window])
        pattern_map[window] |= labels[:rows, :columns]


def _spread(nodes: Floats, oversample: int) -> Floats:
    """Interpolate a tile's nodes, whose outer ring lies beyond the tile, to each of its pixels."""
    step = _NODE_STEP * oversample
    return cv2.resize(nodes, None, fx=step, fy=step)[step:-step, step:-step]
