"""The pictures that show what Modules 1 and 2 work on."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from napari_tsor.errors import passing_over_slide_faults
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.gleason import PATTERNS
from napari_tsor.prostate.training.engine.job import ModuleJob
from napari_tsor.prostate.training.engine.pretraining_task import load_batch
from napari_tsor.prostate.training.module_record import gallery_file
from napari_tsor.prostate.tsor.module1 import LabelledPatch
from napari_tsor.prostate.tsor.module2 import VIEWS
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import Rgb
from napari_tsor.slides.tissue import Grid
from napari_tsor.storage import atomic

_SIDE, _GAP = 192, 6
_COLUMNS, _ROWS = 4, 2


def write_pattern_galleries(
    folder: Path,
    patches: Sequence[LabelledPatch],
    slides: Mapping[str, LabelledSlide],
    config: JobConfig,
    grid: Grid,
) -> None:
    """Write a picture of sample patches for each class of Module 1's patch set.

    The sample is spread evenly through the class, since its surest patches would hide mistakes.
    """

    def read(patch: LabelledPatch) -> Rgb:
        with Slide(slides[patch.fingerprint].path) as slide:
            size = config.pixel_size(slide.pixel_size)
            assert size
            x, y = grid.patch_um / size.x, grid.patch_um / size.y
            step = (x / _SIDE, y / _SIDE)
            return slide.read_scaled(patch.column * x, patch.row * y, step, (_SIDE, _SIDE))

    for pattern in PATTERNS:
        same = [patch for patch in patches if patch.pattern == pattern]
        if same:
            shown = same[:: max(1, len(same) // (_COLUMNS * _ROWS))][: _COLUMNS * _ROWS]
            with passing_over_slide_faults():  # the run needs no gallery
                pictures = list(map(read, shown))
                save_picture(gallery_file(folder, pattern), _tiled(pictures, _COLUMNS))


def view_preview(job: ModuleJob) -> Rgb:
    """Return a picture of three patches, each in a row with its four views for Module 2."""
    pictures = []
    for place in job.patch_set[:: max(1, len(job.patch_set) // 3)][:3]:
        batch = load_batch(job, job.train, [place], 0)
        pictures.append(batch.patches.pixels[0])
        for pixels, _ in batch.views(torch.device("cpu")):
            pictures.append(pixels[0].round().byte().numpy())
    return _tiled(pictures, 1 + len(VIEWS))


def save_picture(file: Path, picture: Rgb) -> None:
    with atomic(file) as draft:
        Image.fromarray(picture).save(draft, quality=90)


def _tiled(pictures: Sequence[Rgb], columns: int) -> Rgb:
    step = _SIDE + _GAP
    sheet = np.full((math.ceil(len(pictures) / columns) * step, columns * step, 3), 255, np.uint8)
    for index, picture in enumerate(pictures):
        y, x = (step * place for place in divmod(index, columns))
        small = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        sheet[y : y + _SIDE, x : x + _SIDE] = small
    return sheet[:-_GAP, :-_GAP]
