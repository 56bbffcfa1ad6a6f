"""Grading for a window: the result, and the pictures that would take it time to make."""

from dataclasses import dataclass
from pathlib import Path

from napari_tsor.progress import Listener
from napari_tsor.prostate.card import ModelCard, read_card
from napari_tsor.prostate.config import GradeConfig
from napari_tsor.prostate.grader import warm_grader
from napari_tsor.prostate.grading import grade
from napari_tsor.prostate.result import SlideResult
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import Rgb

GALLERY_SIZE = 8
_THUMBNAIL_SIDE = 128


@dataclass(frozen=True)
class Graded:
    config: GradeConfig
    card: ModelCard
    result: SlideResult
    thumbnails: dict[int, Rgb]
    """The most attended patches, by their index in the attention map, in order."""


def warm_up(model: Path, device: str, listener: Listener) -> None:
    warm_grader(model, device, False, listener)


def grade_for_display(config: GradeConfig, listener: Listener) -> Graded:
    (result,) = grade(config, listener)
    thumbnails = {}
    if (attention := result.attention) and (size := result.pixel_size):
        mpp = attention.patch_um / _THUMBNAIL_SIDE
        with Slide(result.path) as slide:
            for index in attention.most_attended(GALLERY_SIZE):
                y, x = attention.corner_um(index)
                thumbnails[index] = slide.read_scaled(
                    x / size.x, y / size.y, (mpp / size.x, mpp / size.y), (_THUMBNAIL_SIDE,) * 2
                )
    return Graded(config, read_card(config.model), result, thumbnails)
