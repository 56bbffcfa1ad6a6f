"""Put the slides and masks of SICAPv2 together again from its overlapping patches."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from napari_tsor.errors import SlideError
from napari_tsor.progress import Listener, Notice, Progress
from napari_tsor.storage import atomic, cache_dir

MPP = 0.97  # 10x, which the paper halves
_SIDE, _STRIDE = 512, 256
_MAX_INDEX = 400  # 100 mm
_NAME = re.compile(r"(\w+?)_Block_Region_(\d+)_(\d+)_(\d+)_xini_\d+_yini_\d+\.(?:jpe?g|png)")
# SICAPv2's 0 to 3 (benign, then patterns 3 to 5) as the values of PANDA's Radboud masks.
_MASK_VALUES = np.array([1, 3, 4, *[5] * 253], np.uint8)

_Position = tuple[int, int, int]
"""A patch's region, and its row and column in it."""


def whole_slides(folder: Path, listener: Listener) -> Path:
    """Return `folder`, or for SICAPv2 a folder of slides that are made from its patches."""
    slides = _patches(folder / "images") or _patches(folder)
    if not slides:
        return folder
    first_slide = next(iter(slides.values()))
    images = next(iter(first_slide.values())).parent
    masks = _patches(images.with_name("masks"))
    files = [file for part in (slides, masks) for one in part.values() for file in one.values()]
    state = [_state(file) for file in files]
    target = cache_dir() / "sicap" / hashlib.sha256(repr(state).encode()).hexdigest()[:16]
    for done, (name, patches) in enumerate(slides.items()):
        if (target / f"{name}.tiff").exists():
            continue
        listener(Progress("Joining SICAPv2's patches into slides", done, len(slides)))
        try:
            corners = _corners(patches)
            if name in masks:
                mask = _join(masks[name], corners, _read_mask, 0)
                _write(target / f"{name}_mask.tiff", mask, cv2.INTER_NEAREST)
            _write(target / f"{name}.tiff", _join(patches, corners, _read, 255), cv2.INTER_AREA)
        except SlideError as error:
            listener(Notice(f"Left out {name}: {error}"))
    target.mkdir(parents=True, exist_ok=True)
    return target


def _state(file: Path) -> tuple[str, int, int]:
    stat = file.stat()
    return file.name, stat.st_size, stat.st_mtime_ns


def _patches(folder: Path) -> dict[str, dict[_Position, Path]]:
    """Return the patch files in a folder, by slide and by place."""
    slides: dict[str, dict[_Position, Path]] = defaultdict(dict)
    for file in sorted(folder.glob("*_Block_Region_*")):
        if match := _NAME.fullmatch(file.name):
            slides[match[1]][int(match[2]), int(match[3]), int(match[4])] = file
    return slides


def _corners(patches: dict[_Position, Path]) -> dict[_Position, tuple[int, int]]:
    """Return each patch's (y, x), with the regions below one another and glass between them."""
    if max(max(place) for place in patches) > _MAX_INDEX:
        raise SlideError(f"a patch's name gives it a row or column over {_MAX_INDEX}.")
    corners, top = {}, 0
    for region in sorted({place[0] for place in patches}):
        places = [place for place in patches if place[0] == region]
        _, first_row, first_column = np.min(places, axis=0).tolist()
        for place in places:
            y, x = (place[1] - first_row) * _STRIDE, (place[2] - first_column) * _STRIDE
            corners[place] = (top + y, x)
        lowest = max(corners[place][0] for place in places)
        top = (math.ceil(lowest / _SIDE) + 2) * _SIDE
    return corners


def _join(
    patches: dict[_Position, Path],
    corners: dict[_Position, tuple[int, int]],
    read: Callable[[Path], NDArray[np.uint8]],
    background: int,
) -> NDArray[np.uint8]:
    height, width = np.max(list(corners.values()), axis=0) + _SIDE
    picture = np.full((height, width, 3), background, np.uint8)
    for place in sorted(corners.keys() & patches.keys()):
        y, x = corners[place]
        picture[y : y + _SIDE, x : x + _SIDE] = read(patches[place])
    return picture


def _read(file: Path) -> NDArray[np.uint8]:
    try:
        with Image.open(file) as image:
            if image.size != (_SIDE, _SIDE):
                raise SlideError(f"{file.name} is not {_SIDE} pixels square.")
            return np.asarray(image.convert("RGB"))
    except OSError as error:
        raise SlideError(f"{file.name} cannot be read ({error}).") from error


def _read_mask(file: Path) -> NDArray[np.uint8]:
    # Masks saved as JPEG have specks along their edges.
    return _MASK_VALUES[cv2.medianBlur(_read(file), 5)]


def _write(path: Path, picture: Any, interpolation: int) -> None:
    with atomic(path) as draft, tifffile.TiffWriter(draft, bigtiff=True) as tiff:
        for factor in (1, 2, 8):
            shrink = 1 / factor
            tiff.write(
                cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=interpolation),
                photometric="rgb",
                tile=(256, 256),
                compression="zlib",
                compressionargs={"level": 1},
                predictor=True,
                resolution=(1e4 * shrink / MPP,) * 2,
                resolutionunit="centimeter",
                subfiletype=int(factor > 1),
                metadata=None,
                software=False,  # a new tifffile must not change the slide's fingerprint
            )
