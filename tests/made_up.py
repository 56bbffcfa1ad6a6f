"""Results made to order from shapes, for tests in which the model is not what is tested."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from support import write_slide

from napari_tsor import SlideResult
from napari_tsor.prostate.findings.attention import AttentionMap
from napari_tsor.prostate.findings.conclusion import corrected
from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.findings.needle_score import needle_score
from napari_tsor.prostate.findings.pattern_map import PatternMap
from napari_tsor.prostate.findings.types import ModelOutput
from napari_tsor.prostate.inference import result_cache
from napari_tsor.prostate.review.worklist import ChosenModel
from napari_tsor.slides.identity import checksum, fingerprint
from napari_tsor.slides.source import PixelSize

CELL_UM = 62.08
MODEL = Path(__file__).parent / "stored/model-format-1"


def strip(*points, width=700):
    return shapely.LineString(points).buffer(width / 2, cap_style="flat")


def across(left, right):
    """All that lies between two x."""
    return shapely.box(left, 0, right, 1e5)


def made_up_map(tissue, zones=()):
    """`tissue` is a list of shapes in microns, and `zones` holds pairs of a pattern and a shape."""
    whole = shapely.union_all(tissue)
    columns, rows = (np.array(whole.bounds[2:]) / CELL_UM + 1).astype(int)
    cells = np.argwhere(np.ones((rows, columns)))
    y, x = ((cells + 0.5) * CELL_UM).T
    cells = cells[shapely.contains_xy(whole.buffer(CELL_UM), x, y)]
    steps = (np.arange(8) + 0.5) / 8
    y, x = (cells[:, 0, None, None] + steps[:, None]), (cells[:, 1, None, None] + steps)
    dots = shapely.contains_xy(whole, x * CELL_UM, y * CELL_UM)
    cells, dots = cells[dots.any(axis=(1, 2))], dots[dots.any(axis=(1, 2))]
    patterns = np.zeros(len(cells), np.uint8)
    for pattern, zone in zones:
        patterns[shapely.contains_xy(zone, (cells[:, ::-1] + 0.5) * CELL_UM)] = pattern
    return PatternMap(
        CELL_UM,
        cells.astype(np.int32),
        np.packbits(dots, axis=2)[..., 0],
        255 * (patterns[:, None] == (0, 3, 4, 5)).astype(np.uint8),
        patterns,
        np.random.default_rng(0).integers(40, 120, (len(cells), 2, 2), np.uint8),
    )


def made_up_result(isup, tissue, zones=(), path=Path("made-up.tiff")):
    """A slide whose grade is surely `isup`, whatever its map shows."""
    ones = np.ones(1, np.float32)
    masks = np.full((1, 64, 8), 255, np.uint8)
    attention = AttentionMap(8 * CELL_UM, np.zeros((1, 2), np.int32), ones, ones, masks)
    probabilities = tuple(0.95 if grade == isup else 0.01 for grade in range(6))
    reading = ModelOutput(probabilities, (), attention, made_up_map(tissue, zones))
    size = PixelSize(1.94, 1.94)
    result = SlideResult(path.stem, path, "failed", "", "made up", pixel_size=size, reading=reading)
    return corrected(result, Corrections())


def made_up(path, *cores, isup=None, sure=0.9):
    """A slide file and its result. A core is a pattern for each millimetre, such as "0334"."""
    tissue, zones = [], []
    for number, core in enumerate(cores):
        top = 500 + 3000 * number
        tissue.append(shapely.box(1000, top, 1000 * (len(core) + 1), top + 620))
        for along, pattern in enumerate(core, 1):
            zones.append(
                (int(pattern), shapely.box(1000 * along, top - 99, 1000 * along + 1099, top + 720))
            )
    random = np.random.default_rng(zlib.crc32(path.name.encode()))
    reading = made_up_result(0, tissue, zones).reading
    found = reading.pattern_map
    image = np.full((*(found.cells.max(axis=0) + 17), 3), 245, np.uint8)
    image[*found.cells.T] = np.add((205, 130, 185), random.integers(-30, 30, (len(found.cells), 1)))
    mpp = CELL_UM / 8
    write_slide(path, image.repeat(8, axis=0).repeat(8, axis=1), mpp, factors=(1, 4))
    if isup is None:
        isup = needle_score(["".join(cores).count(pattern) for pattern in "345"]).isup
    chances = tuple(sure if grade == isup else (1 - sure) / 5 for grade in range(6))
    result = SlideResult(
        *(path.stem, path, "graded", "", "Made up"),
        pixel_size=PixelSize(mpp, mpp),
        fingerprint=fingerprint(path),
        checksum=checksum(path),
        reading=replace(reading, probabilities=chances),
    )
    return corrected(result, Corrections())


def as_if_graded(*results, model=MODEL):
    """Put results where a worklist with that model will find them."""
    key = ChosenModel.of(model).key
    for result in results:
        assert result_cache.remember_result(key, Corrections(), result)
