"""The pictures of a report: the slide with its map, and the key patches. They read the slide."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from napari_tsor.prostate.findings.pattern_map import (
    BENIGN_TISSUE,
    COLOURS,
    MAP_OPACITY,
    Bytes,
)
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.findings.types import Findings, Focus
from napari_tsor.prostate.gleason import pattern_name
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import Rgb

INK, PAPER = 6, 7
"""Two more values of an annotated map: black for badges and outlines, and white for digits."""

KEY_PATCH_UM = 500
_BENIGN_STRENGTH = 0.7  # fainter, so that tumour stands out
_EOSIN = (220, 150, 200)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def palette() -> Bytes:
    """Return the RGBA colour of each value of an annotated map."""
    colours = np.zeros((PAPER + 1, 4), np.uint8)
    for pattern, colour in COLOURS.items():
        colours[pattern or BENIGN_TISSUE] = (*colour, 255 if pattern else 255 * _BENIGN_STRENGTH)
    colours[INK], colours[PAPER] = (0, 0, 0, 255), (255, 255, 255, 255)
    return colours


def colour_on_tissue(pattern: int) -> tuple[int, ...]:
    """Return a pattern's colour as it looks over an H&E section, for a legend."""
    *tint, strength = palette()[pattern or BENIGN_TISSUE].tolist()
    share = MAP_OPACITY * strength / 255
    return tuple(round(share * a + (1 - share) * b) for a, b in zip(tint, _EOSIN, strict=True))


def annotated_map(findings: Findings, longest_side: int = 4096) -> tuple[Bytes, float, int]:
    """Render the map with the cores' numbers and the excluded regions.

    Returns the picture, its microns per pixel, and by how many pixels it starts before the slide's
    corner.
    """
    picture, mpp = findings.pattern_map.render(longest_side)
    radius = max(7, round(max(picture.shape) / 55))
    margin = 3 * radius
    picture = np.pad(picture, margin)
    for ring in findings.corrections.exclusions:
        points = np.rint(np.array(ring) / mpp + margin).astype(np.int32)
        cv2.polylines(picture, [points], True, INK, max(1, radius // 6))
    for core in findings.cores:
        tips = [np.array(core.centre_lines[0][:2]), np.array(core.centre_lines[-1][:-3:-1])]
        tip, inner = min(tips, key=lambda pair: pair[0].sum()) / mpp + margin
        beyond = tip + 1.3 * radius * (tip - inner) / (np.linalg.norm(tip - inner) + 1e-9)
        x, y = np.clip(beyond, radius, np.array(picture.shape[::-1]) - radius).astype(int).tolist()
        badge = np.zeros((2 * radius + 1,) * 2, np.uint8)
        text, scale, weight = str(core.number), radius / 22, max(1, radius // 7)
        (width, height), _ = cv2.getTextSize(text, _FONT, scale, weight)
        cv2.putText(
            badge, text, (radius - width // 2, radius + height // 2), _FONT, scale, 255, weight
        )
        cv2.circle(picture, (x, y), radius, INK, cv2.FILLED)
        under = picture[y - radius : y + radius + 1, x - radius : x + radius + 1]
        under[badge[: under.shape[0], : under.shape[1]] > 127] = PAPER
    return picture, mpp, margin


def overview(result: SlideResult, longest_side: int = 1400, *, with_map: bool = True) -> Rgb:
    """Return a picture of the tissue under its map and numbers. The result needs findings."""
    assert result.findings is not None
    assert result.pixel_size is not None
    labels, mpp, margin = annotated_map(result.findings, 2 * longest_side)
    left, top, width, height = cv2.boundingRect(labels)
    left, top, width, height = (
        max(0, left - margin // 4),
        max(0, top - margin // 4),
        width + margin // 2,
        height + margin // 2,
    )
    labels = labels[top : top + height, left : left + width]
    height, width = labels.shape
    shrink = min(1, longest_side / max(width, height))
    size = (max(1, round(width * shrink)), max(1, round(height * shrink)))
    x, y = mpp / result.pixel_size.x, mpp / result.pixel_size.y
    with Slide(result.path, allow_gaps=True) as slide:
        tissue = slide.read_scaled(
            (left - margin) * x, (top - margin) * y, (x / shrink, y / shrink), size
        )
    colours = palette().astype(np.float32)
    colours[:INK, 3] *= MAP_OPACITY if with_map else 0
    colours[:, :3] *= colours[:, 3:] / 255
    layer = colours.astype(np.uint8)[labels]
    layer = cv2.resize(layer, size, interpolation=cv2.INTER_AREA)
    return cv2.convertScaleAbs(tissue * (1 - layer[..., 3:] / np.float32(255)) + layer[..., :3])


def key_patches(
    result: SlideResult, count: int = 4, side: int = 384, *, with_patterns: bool = True
) -> list[tuple[str, Rgb]]:
    """Return a caption and a picture, `KEY_PATCH_UM` wide, for each of the worst foci."""
    if result.findings is None:
        return []
    foci = _varied(result.findings.foci, count)
    corners = [np.subtract(focus.centre, KEY_PATCH_UM / 2) for focus in foci]
    pictures = squares(result, corners, KEY_PATCH_UM, side)
    captions = [describe_focus(focus, with_pattern=with_patterns) for focus in foci]
    return list(zip(captions, pictures, strict=True))


def squares(result: SlideResult, corners: Iterable[Any], side_um: float, side: int) -> list[Rgb]:
    """Return a square picture of the slide from each top left corner, given in microns."""
    size = result.pixel_size
    assert size is not None
    step = (side_um / side / size.x, side_um / side / size.y)
    with Slide(result.path, allow_gaps=True) as slide:
        return [slide.read_scaled(x / size.x, y / size.y, step, (side, side)) for x, y in corners]


def _varied(foci: tuple[Focus, ...], count: int) -> list[Focus]:
    """Return the worst foci, taking the largest of each pattern before a second of any."""
    largest = {focus.pattern: focus for focus in reversed(foci) if focus.counted}
    chosen = sorted(foci, key=lambda focus: focus not in largest.values())[:count]
    return [focus for focus in foci if focus in chosen]


def describe_focus(focus: Focus, *, with_pattern: bool = True) -> str:
    """Return a caption such as "Pattern 4, 0.52 mm², core 1"."""
    what = pattern_name(focus.pattern) if focus.counted else "Suspicious, not counted"
    if not with_pattern:
        what = "Marked by the model"
    area = "<0.01" if focus.area_mm2 < 0.005 else f"{focus.area_mm2:.2f}"
    return f"{what}, {area} mm²" + (f", core {focus.core}" if focus.core else "")
