"""Ventana BIF files that OpenSlide refuses, since their joints are marked LEFT or DOWN.

Such a joint describes the same overlap as RIGHT or UP. Tiles are placed as OpenSlide places them.
"""

import re
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from napari_tsor.errors import SlideError
from napari_tsor.slides.formats.stitched import Stitched, StitchedPiece
from napari_tsor.slides.formats.tiff_source import TiffSource
from napari_tsor.slides.source import PixelSize, Source


def open_ventana(path: Path) -> Source:
    """Open a BIF file, with its tiles placed by the file's own joints."""
    with tifffile.TiffFile(path) as file:
        scan = next(_xmp(file.pages.first).iter("iScan"))
        layout = _xmp(_full_level(file).keyframe)
    with ExitStack() as on_failure:
        stored = on_failure.enter_context(closing(TiffSource(path, _full_level)))
        source = Stitched(_pieces(stored, layout), [level.downsample for level in stored.levels])
        source.format = "ventana"
        source.objective = float(scan.get("Magnification") or 0) or None
        if mpp := float(scan.get("ScanRes") or 0):
            source.stated_pixel_size = PixelSize(mpp, mpp)
        on_failure.pop_all()
    return source


def _full_level(file: Any) -> Any:
    return next(one for one in file.series if re.search(r"\blevel=0\b", one.keyframe.description))


def _xmp(page: Any) -> ElementTree.Element:
    return ElementTree.fromstring(page.tags["XMP"].value.strip(b"\0"))


def _pieces(stored: Source, layout: ElementTree.Element) -> list[StitchedPiece]:
    """Return each stored tile of the scanned areas, and its place on the glass."""
    grid = stored.levels[0]
    width, height = grid.tile_width, grid.tile_height
    areas = [
        (area, origin)
        for area, origin in zip(
            layout.findall("SlideStitchInfo/ImageInfo"), layout.findall("AoiOrigin/*"), strict=True
        )
        if int(area.attrib["AOIScanned"])
    ]
    joints = [joint for area, _ in areas for joint in area.findall("TileJointInfo")]
    step_x = width - _mean_overlap(joints, ("LEFT", "RIGHT"), "OverlapX")
    step_y = height - _mean_overlap(joints, ("UP", "DOWN"), "OverlapY")
    if not (0 < step_x < 2 * width and 0 < step_y < 2 * height):
        raise SlideError("its tiles claim an impossible overlap; copy or export the slide again")
    pieces = []
    for area, origin in areas:
        columns, rows = int(area.attrib["NumCols"]), int(area.attrib["NumRows"])
        left, top = int(origin.attrib["OriginX"]), int(origin.attrib["OriginY"])
        fits_across = 0 <= left + (columns - 1) * width < grid.width
        fits_down = 0 <= top + (rows - 1) * height < grid.height
        if not (fits_across and fits_down) or min(left, top) < 0:
            raise SlideError("it claims more tiles than it holds; copy or export the slide again")
        # Pos-Y runs upwards, to the area's bottom edge.
        x = float(area.attrib["Pos-X"])
        y = -float(area.attrib["Pos-Y"]) - (rows - 1) * step_y - height
        pieces += [
            StitchedPiece(
                stored,
                left + column * width,
                top + row * height,
                width,
                height,
                x + column * step_x,
                y + row * step_y,
            )
            for row in range(rows)
            for column in range(columns)
        ]
    return pieces


def _mean_overlap(joints: list[ElementTree.Element], ways: tuple[str, str], key: str) -> float:
    """Return the mean overlap of the joints in these directions, weighted by confidence."""
    chosen = [joint.attrib for joint in joints if joint.get("Direction") in ways]
    total = sum(float(joint["Confidence"]) for joint in chosen)
    weighted = sum(float(joint["Confidence"]) * float(joint[key]) for joint in chosen)
    return weighted / total if total else 0.0
