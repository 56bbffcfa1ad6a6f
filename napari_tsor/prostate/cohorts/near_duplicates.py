"""Find slides that are sections of one core, which must not lie on both sides of a split."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_tsor.errors import passing_over_slide_faults
from napari_tsor.progress import Listener, Progress
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.cohorts.texture import FLIPS, texture, without_rim
from napari_tsor.read_ahead import THREADS
from napari_tsor.slides.identity import checksum
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.stain import glass_colour
from napari_tsor.storage import atomic, cache_dir

_CACHE_VERSION = 2
_LENGTH, _WIDTH = 256, 64  # of the picture in which sections are compared
_CANDIDATES = 4
_SAME_SHAPE = 0.7
_SAME_TEXTURE = 0.45
_MIN_OVERLAP = 400  # pixels; fewer could agree by chance

Picture = NDArray[np.uint8]


@dataclass(frozen=True)
class _Pair:
    first: int
    second: int
    flip: int


def near_duplicates(slides: Sequence[LabelledSlide], listener: Listener) -> list[tuple[int, int]]:
    """Return the positions of each two slides whose tissue has the same outline and texture."""
    pictures: list[Picture] = []
    with ThreadPool(THREADS) as pool:
        for picture in pool.imap(_cached_picture, slides):
            pictures.append(picture)
            listener(Progress("Looking for sections of the same core", len(pictures), len(slides)))
        pairs = _similar_shapes(pictures)
        scores = pool.imap(
            lambda pair: texture_agreement(
                pictures[pair.first], np.flip(pictures[pair.second], FLIPS[pair.flip])
            ),
            pairs,
            chunksize=8,
        )
        found = set()
        for done, (pair, score) in enumerate(zip(pairs, scores, strict=True), 1):
            listener(Progress("Comparing sections", done, len(pairs)))
            if score > _SAME_TEXTURE:
                found.add((pair.first, pair.second))
    return sorted(found)


def _cached_picture(labelled: LabelledSlide) -> Picture:
    picture = np.zeros((_WIDTH, _LENGTH), np.uint8)
    with passing_over_slide_faults():  # such a slide is listed when its patches are cut
        file = cache_dir() / "sections" / f"{checksum(labelled.path)}-{_CACHE_VERSION}.npy"
        with suppress(OSError, ValueError, EOFError):  # absent or damaged
            return np.load(io.BytesIO(file.read_bytes()))
        with Slide(labelled.path) as slide:
            picture = upright_density(slide.overview(1024))
        with atomic(file) as draft:
            np.save(draft, picture)
    return picture


def upright_density(overview: Picture) -> Picture:
    """Return the stain's density, turned and scaled so that the tissue fills the frame."""
    red, green, _ = (
        np.log(white / np.clip(channel, 1, white, dtype=np.float32))
        for channel, white in zip(cv2.split(overview), glass_colour(overview), strict=True)
    )
    tissue = (green > 0.08) & (green > 1.05 * red)  # not grey, black, or blue and green pen
    points = np.argwhere(tissue)[:, ::-1]
    if len(points) < 50:
        return np.zeros((_WIDTH, _LENGTH), np.uint8)
    variances, axes = np.linalg.eigh(np.cov(points.T))
    steps = np.sqrt(variances[::-1] + 1) * (4.2, 5) / (_LENGTH, _WIDTH)
    matrix = axes[:, ::-1] * steps
    corner = points.mean(axis=0) - matrix @ (_LENGTH / 2 - 0.5, _WIDTH / 2 - 0.5)
    density = np.where(tissue, 100 * green / np.median(green[tissue]), 0).astype(np.float32)
    smooth = cv2.GaussianBlur(density, (0, 0), max(0.5, 0.4 * steps.max()))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    upright = cv2.warpAffine(smooth, np.c_[matrix, corner], (_LENGTH, _WIDTH), flags=flags)
    return cv2.convertScaleAbs(upright)


def _similar_shapes(pictures: Sequence[Picture]) -> list[_Pair]:
    """Pair each slide with the few of most similar shape, which spares aligning every pair."""
    size = (_LENGTH // 8, _WIDTH // 8)
    small = np.array(
        [cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in pictures],
        np.float32,
    ).reshape(-1, *size[::-1])
    small -= small.mean(axis=(1, 2), keepdims=True)
    small /= np.linalg.norm(small, axis=(1, 2), keepdims=True) + 1e-6
    turned = [np.flip(small, flip).reshape(len(small), -1) for flip in FLIPS]
    pairs = set()
    for start in range(0, len(small), 256):
        block = np.hstack([turned[0][start : start + 256] @ others.T for others in turned])
        for index, row in enumerate(block, start):
            row[index :: len(small)] = 0
            for place in np.argpartition(-row, _CANDIDATES - 1)[:_CANDIDATES].tolist():
                flip, other = divmod(place, len(small))
                if row[place] > _SAME_SHAPE:
                    pairs.add(_Pair(min(index, other), max(index, other), flip))
    return list(pairs)


def texture_agreement(first: Picture, second: Picture) -> float:
    """Align two pictures, and return the correlation of their textures where both have tissue."""
    fixed, moving = first.astype(np.float32), second.astype(np.float32)
    warp: Any = np.eye(2, 3, dtype=np.float32)
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3)
    try:
        _, warp = cv2.findTransformECC(fixed, moving, warp, cv2.MOTION_AFFINE, until, None, 7)
    except cv2.error:  # they cannot be aligned
        return 0.0
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moving = cv2.warpAffine(moving, warp, (_LENGTH, _WIDTH), flags=flags)
    both = cv2.medianBlur((np.minimum(fixed, moving) > 40).view(np.uint8), 5)
    inside = without_rim(both, is_cropped=True)
    if inside.sum() < _MIN_OVERLAP:
        return 0.0
    one, other = (texture(picture, inside, 0.8)[inside > 0] for picture in (fixed, moving))
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-6))
