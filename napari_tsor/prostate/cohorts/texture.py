"""The texture by which two sections of one core are recognised.

Sections on different slides (`near_duplicates`) and on one slide (`findings.repeated_sections`)
are aligned in different ways. Both are then compared by this texture, in each of these flips.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

FLIPS = ((), (-2,), (-1,), (-2, -1))
"""The axes to flip for each way in which a section can lie on the glass."""

_RIM = np.ones((5, 5), np.uint8)
_COARSE_SIGMA = 3


def without_rim(tissue: NDArray[np.uint8], *, is_cropped: bool = False) -> NDArray[np.float32]:
    """Return a mask of the tissue less its rim, since any two cores share much of an outline.

    With `is_cropped`, the tissue goes on beyond the picture, whose edge is then not a rim.
    """
    inside = cv2.erode(tissue, _RIM, borderValue=1 if is_cropped else 0)
    return inside.astype(np.float32)


def texture(density: Any, inside: NDArray[np.float32], fine_sigma: float) -> Any:
    """Return the stain's fine detail: its density less its local mean, and 0 outside the mask."""

    def local_mean(sigma: float) -> Any:
        total = cv2.GaussianBlur(density * inside, (0, 0), sigma)
        return total / (cv2.GaussianBlur(inside, (0, 0), sigma) + 1e-6)

    return (local_mean(fine_sigma) - local_mean(_COARSE_SIGMA)) * inside
