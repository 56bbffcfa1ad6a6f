"""Whether attention falls on cancer, where a slide has a mask. The paper's Figure 8, in numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.evaluation.results import AttentionScores
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.slides.files import find_slides, is_annotation_mask, slide_name
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import Rgb
from napari_tsor.slides.tissue import MASK_SIDE
from napari_tsor.stats import weighted_auc

CANCER_PATCH = 0.25
"""A patch is a cancer patch when at least this share of its tissue is cancer."""

_SHOWN, _SHOWN_SIDE = 3, 128
_OUTSIDE = 255


@dataclass(frozen=True)
class Overlap:
    """How well one slide's attention matches its mask."""

    auc: float
    attention_on_cancer: float
    cancer_share: float
    top_patch_in_cancer: bool
    examples: list[tuple[Rgb, NDArray[np.uint8]]]
    """The most attended patches, each with its mask: 0 glass, 1 other tissue, 2 cancer."""


def find_masks(folder: Path) -> dict[str, Path]:
    """Return the mask files by their slide's name. PANDA keeps them beside its images' folder."""
    files = [*find_slides(folder), *find_slides(folder.absolute().parent / "train_label_masks")]
    masks = filter(is_annotation_mask, files)
    return {slide_name(mask)[: -len("_mask")].casefold(): mask for mask in masks}


def overlap(labelled: LabelledSlide, result: SlideResult, mask_file: Path) -> Overlap | None:
    """Compare a slide's attention with its mask.

    Return None unless the mask shows cancer in some patches and not in others.
    """
    attention, size = result.attention, result.pixel_size
    if attention is None or size is None or not labelled.isup:
        return None
    with Slide(labelled.path, allow_gaps=True) as slide, Slide(mask_file) as mask:
        x, y = attention.patch_um / size.x, attention.patch_um / size.y
        scale = mask.width / slide.width
        values = np.stack(
            [_read(mask, row, column, x * scale, y * scale) for row, column in attention.cells]
        )
        values[values == _OUTSIDE] = 0
        # Value 2 is cancer at Karolinska, and benign epithelium at Radboud, which goes up to 5.
        has_patterns = values.max() > 2 or "radboud" in (labelled.centre or "").casefold()
        tissue = np.unpackbits(attention.packed_masks, axis=2)
        first_cancer_value = 3 if has_patterns else 2
        classes = tissue * np.where(values >= first_cancer_value, 2, 1).astype(np.uint8)
        cancer = (classes == 2).sum(axis=(1, 2)) / tissue.sum(axis=(1, 2))
        is_cancer = cancer >= CANCER_PATCH
        if is_cancer.all() or not is_cancer.any():
            return None
        top, step = attention.most_attended(_SHOWN), (x / _SHOWN_SIDE, y / _SHOWN_SIDE)
        examples = [
            (
                slide.read_scaled(column * x, row * y, step, (_SHOWN_SIDE,) * 2),
                classes[index].copy(),
            )
            for index, (row, column) in zip(top, attention.cells[top].tolist(), strict=True)
        ]
    shares = attention.tissue_shares
    return Overlap(
        float(weighted_auc(attention.relative, is_cancer, shares)),
        float(attention.weights @ cancer),
        float(shares @ cancer / shares.sum()),
        bool(is_cancer[top[0]]),
        examples,
    )


def _read(mask: Slide, row: int, column: int, width: float, height: float) -> NDArray[np.uint8]:
    """Return one patch of the mask, by nearest pixel, since labels must not be averaged."""
    level = mask.level_for(width / MASK_SIDE)
    box = np.array([column * width, row * height, width, height]) / mask.levels[level].downsample
    left, top, across, down = box.round().astype(int).tolist()
    red = mask.read(level, left, top, max(1, across), max(1, down))[..., 0]
    return cv2.resize(red, (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_NEAREST_EXACT)


def summarise(overlaps: Sequence[Overlap]) -> AttentionScores | None:
    """Return the mean of each figure over the slides, or None if there are none."""
    if not overlaps:
        return None
    names = AttentionScores.model_fields.keys() - {"slides"}
    means = {name: float(np.mean([getattr(one, name) for one in overlaps])) for name in names}
    return AttentionScores(slides=len(overlaps), **means)
