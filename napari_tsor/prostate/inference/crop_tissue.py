"""Showing the model only a part of the tissue: a drawn region, or all but the artefacts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from napari_tsor.errors import RefusedError
from napari_tsor.prostate.findings.corrections import Ring, area_of
from napari_tsor.slides.stain import Mask
from napari_tsor.slides.tissue import MASK_SIDE, Tissue

_LEAST_MM2 = 0.05


def crop_tissue(tissue: Tissue, exclusions: Sequence[Ring], region: Ring | None) -> Tissue:
    """Return the tissue that is inside the region and outside the exclusions.

    Excluded pixels are painted over. Those around a region stay, as its context.
    """
    if not exclusions and region is None:
        return tissue
    hidden = _covered(tissue, area_of(*exclusions))
    masks = tissue.masks & ~hidden
    if region is not None:
        masks &= _covered(tissue, area_of(region))
    share = np.count_nonzero(masks) / np.count_nonzero(tissue.masks)
    if share * tissue.area_mm2 < _LEAST_MM2:
        where = "outside the excluded regions" if region is None else "in the region"
        raise RefusedError(f"There is less than {_LEAST_MM2} mm² of tissue {where}.")
    kept = np.flatnonzero(masks.any(axis=(1, 2)))
    marks = (hidden[old] | tissue.marks.get(old, False) for old in kept.tolist())
    return replace(
        tissue,
        cells=tissue.cells[kept],
        masks=masks[kept],
        marks={index: marked for index, marked in enumerate(marks) if marked.any()},
        area_mm2=share * tissue.area_mm2,
        hidden_mm2=share * tissue.hidden_mm2,
    )


def _covered(tissue: Tissue, area: Any) -> Mask:
    """Return, for each patch, a mask of its pixels that lie in the area."""
    side = tissue.grid.patch_um
    y, x = tissue.cells.T * side
    steps = (np.arange(MASK_SIDE) + 0.5) * side / MASK_SIDE
    shapely.prepare(area)
    covered = np.zeros_like(tissue.masks)
    for index in np.flatnonzero(shapely.intersects(area, shapely.box(x, y, x + side, y + side))):
        covered[index] = shapely.contains_xy(area, x[index] + steps, y[index] + steps[:, None])
    return covered
