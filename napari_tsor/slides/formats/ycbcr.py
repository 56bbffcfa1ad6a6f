"""JPEG 2000 tiles that hold YCbCr samples, with nothing in the file to tell a decoder so."""

import cv2
import numpy as np

from napari_tsor.slides.source import Pixels, Rgb

_PALE, _NEUTRAL = 170, 128
_MAX_CHROMA = (15, 30)


def looks_like_ycbcr(samples: Pixels) -> bool:
    """Return whether the palest of (count, 3) samples are glass in YCbCr, near (245, 128, 128)."""
    if not samples.size:
        return False
    palest = np.median(samples[samples[:, 0] >= np.quantile(samples[:, 0], 0.95)], axis=0)
    return bool(palest[0] > _PALE and (np.abs(palest[1:] - _NEUTRAL) < _MAX_CHROMA).all())


def ycbcr_to_rgb(tile: Rgb) -> Rgb:
    """Return a YCbCr tile as RGB. Unscanned area stays white."""
    colours = cv2.cvtColor(tile[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
    colours[(tile == 255).all(axis=2)] = 255  # unscanned
    return colours
