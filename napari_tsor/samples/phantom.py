"""Generated prostate needle biopsies whose grade, patterns and lengths are known."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile

from napari_tsor.samples.canvas import Canvas, Pixels
from napari_tsor.samples.geometry import Layout, arrange
from napari_tsor.samples.mounting import mount
from napari_tsor.samples.stain import Stain
from napari_tsor.samples.tissue import draw_tissue
from napari_tsor.slides.files import SYNTHETIC_MARK
from napari_tsor.storage import atomic

_SCORE_ODDS = {
    0: {(0, 0): 1.0},
    1: {(3, 3): 1.0},
    2: {(3, 4): 1.0},
    3: {(4, 3): 1.0},
    4: {(4, 4): 0.8, (3, 5): 0.1, (5, 3): 0.1},
    5: {(4, 5): 0.4, (5, 4): 0.3, (5, 5): 0.3},
}
_LEVEL_STEP = 4
_SIZE_STEP_MICRONS = 1.94 * _LEVEL_STEP**2
"""The glass is a whole number of these, so that the usual pixel sizes and levels line up."""


@dataclass(frozen=True)
class PhantomCore:
    """A core's true lengths along its curved centre line. Benign gaps do not count as tumour."""

    length_mm: float
    tumour_mm: float


@dataclass(frozen=True, eq=False)
class Phantom:
    """A generated slide and the truth about it.

    Attributes
    ----------
    image : ndarray of shape (height, width, 3)
        The RGB pixels.
    pattern_map : ndarray of shape (height, width)
        0 for glass, 1 for benign tissue, or the Gleason pattern. Lumina count as tissue.
    mpp : float
        Microns per pixel.
    isup : int
        The ISUP grade group, or 0 for a benign slide.
    gleason : tuple of int
        The primary and secondary pattern, or (0, 0) for a benign slide.
    cores : tuple of PhantomCore
        Each core's `length_mm` and `tumour_mm`.
    """

    image: Pixels
    pattern_map: Pixels
    mpp: float
    isup: int
    gleason: tuple[int, int]
    cores: tuple[PhantomCore, ...]


def make_phantom(
    isup: int, seed: int, *, mpp: float = 1.94, cores: int = 1, length_mm: float | None = None
) -> Phantom:
    """Generate a synthetic H&E needle biopsy of a known grade.

    Parameters
    ----------
    isup : int
        The ISUP grade group from 1 to 5, or 0 for a benign slide. Every core has the slide's score.
    seed : int
        The same arguments give the same slide. It must be 0 or more.
    mpp : float, default=1.94
        Microns per pixel, from 0.24 to 8. It changes only the pixel size, and not the tissue.
    cores : int, default=1
        The number of cores, from 1 to 12.
    length_mm : float, optional
        The length of each core, from 1 to 25. By default each is between 4 and 6 mm.

    Returns
    -------
    Phantom
        The image, with its true pattern map, score and lengths.

    Raises
    ------
    ValueError
        If an argument is out of its range.
    """
    _check(isup, seed, mpp, cores, length_mm)
    rng = np.random.default_rng([isup, seed])
    odds = _SCORE_ODDS[isup]
    gleason = list(odds)[rng.choice(len(odds), p=list(odds.values()))]
    stain = Stain.random(rng)
    lengths = [length_mm or rng.uniform(4, 6) for _ in range(cores)]
    layouts = [Layout.random(rng, length * 1000, gleason) for length in lengths]
    curves, corner = arrange(rng, layouts)

    height, width = (
        round(math.ceil(microns / _SIZE_STEP_MICRONS) * _SIZE_STEP_MICRONS / mpp)
        for microns in (corner.imag, corner.real)
    )
    image = np.tile(stain.glass, (1, width, 1)).repeat(height, axis=0)
    pattern_map = np.zeros((height, width), np.uint8)
    for layout, curve in zip(layouts, curves, strict=True):
        canvas = Canvas(layout, rng)
        patterns = draw_tissue(canvas)
        mount(image, pattern_map, mpp, canvas=canvas, patterns=patterns, curve=curve, stain=stain)
    truth = tuple(PhantomCore(core.length / 1000, core.tumour_length / 1000) for core in layouts)
    return Phantom(image, pattern_map, mpp, isup, gleason, truth)


def _check(isup: int, seed: int, mpp: float, cores: int, length_mm: float | None) -> None:
    if isup not in _SCORE_ODDS:
        raise ValueError(f"isup must be a whole number from 0 to 5, not {isup}.")
    if seed < 0:
        raise ValueError(f"seed must be 0 or more, not {seed}.")
    if not 0.24 <= mpp <= 8:
        raise ValueError(f"mpp must be from 0.24 to 8 microns per pixel, not {mpp}.")
    if not 1 <= cores <= 12:
        raise ValueError(f"cores must be from 1 to 12, not {cores}.")
    if length_mm is not None and not 1 <= length_mm <= 25:
        raise ValueError(f"length_mm must be from 1 to 25, not {length_mm}.")


def write_phantom(phantom: Phantom, path: str | Path) -> None:
    """Write a phantom as a pyramidal TIFF that OpenSlide reads and that is marked as synthetic.

    Parameters
    ----------
    phantom : Phantom
        The result of `make_phantom`.
    path : str or Path
        The file to write. Its folder is made if needed, and an existing file is replaced.
    """
    image, mpp = phantom.image, phantom.mpp
    with atomic(Path(path)) as draft, tifffile.TiffWriter(draft) as tiff:
        for level in range(3):
            if level:
                shrink = 1 / _LEVEL_STEP
                image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
                mpp *= _LEVEL_STEP
            tiff.write(
                image,
                photometric="rgb",
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 92},
                # Halved chroma would blur a coarse phantom more than a fine one averaged down.
                subsampling=(1, 1),
                resolution=(1e4 / mpp, 1e4 / mpp),
                resolutionunit="centimeter",
                subfiletype=1 if level else 0,
                description=None if level else SYNTHETIC_MARK,
                metadata=None,
            )
