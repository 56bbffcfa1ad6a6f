"""What the dialects of TIFF say about pixel size, depth and the objective."""

import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from napari_tsor.slides.source import MICRONS_PER_UNIT, PixelSize

_TIFF_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}


class TiffMetadata:
    """The metadata of one series of a `tifffile.TiffFile`."""

    def __init__(self, file: Any, series: Any) -> None:
        self._file, self._page = file, series.keyframe
        self._ome = self.ome_pixels = None
        if series.kind == "ome":
            self._ome = ElementTree.fromstring(file.ome_metadata)
            self.ome_pixels = next(
                pixels
                for pixels in self._ome.iterfind(".//{*}Pixels")
                if (int(pixels.attrib["SizeY"]), int(pixels.attrib["SizeX"]))
                == (self._page.imagelength, self._page.imagewidth)
            )

    def format(self) -> str:
        """Return the name of the TIFF dialect."""
        file = self._file
        dialects = {"ome-tiff": file.is_ome, "aperio": file.is_svs, "qptiff": file.is_qpi}
        return next((name for name, matches in dialects.items() if matches), "tiff")

    def pixel_size(self) -> PixelSize | None:
        """Return the pixel size from Aperio's fields, OME's metadata or the resolution tags."""
        pixels = self.ome_pixels
        if mpp := self._aperio("MPP"):
            return PixelSize(mpp, mpp)
        if pixels is not None and pixels.get("PhysicalSizeX"):
            x, y = (
                float(pixels.attrib[f"PhysicalSize{axis}"])
                * MICRONS_PER_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0.0)
                for axis in ("XY" if pixels.get("PhysicalSizeY") else "XX")
            )
            return PixelSize(x, y) if x and y else None
        return self._tagged_pixel_size(self._page)

    def objective(self) -> float | None:
        """Return the objective's magnification, if the file states it."""
        if self._ome is not None:
            lens = self._ome.find(".//{*}Objective[@NominalMagnification]")
            return None if lens is None else float(lens.attrib["NominalMagnification"])
        if self._file.is_qpi:
            power = re.search(r"<Objective>\s*(\d+)x", self._page.description)
            return float(power[1]) if power else None
        return self._aperio("AppMag")

    def white(self) -> float:
        """Return the largest value that a sample can have, by the narrowest claim made."""
        page = self._page
        if page.dtype.kind == "f":
            return 255 if page.samplesperpixel > 1 else 1
        claims = [2 ** int(np.max(page.bitspersample)) - 1]
        if self.ome_pixels is not None and (bits := self.ome_pixels.get("SignificantBits")):
            claims.append(2 ** min(int(bits), 64) - 1)
        # Some writers put the brightest pixel here, which says nothing about white.
        largest = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
        if largest >= 255 and (largest + 1).bit_count() == 1:
            claims.append(largest)
        return min(claims)

    def downsample(self, page: Any) -> float | None:
        """Return the downsample that a level's page states, if it does."""
        powers = [re.search(r"\bmag=([\d.]+)", one.description) for one in (self._page, page)]
        if powers[0] and powers[1] and float(powers[1][1]):  # Ventana
            return float(powers[0][1]) / float(powers[1][1])
        full, reduced = self._tagged_pixel_size(self._page), self._tagged_pixel_size(page)
        return reduced.x / full.x if full and reduced else None

    def _tagged_pixel_size(self, page: Any) -> PixelSize | None:
        """Return the pixel size by a page's resolution tags, or None if they have no unit."""
        unit = MICRONS_PER_UNIT.get(_TIFF_UNITS.get(page.resolutionunit, ""))
        if self._file.is_imagej:
            unit = MICRONS_PER_UNIT.get(self._file.imagej_metadata.get("unit"), unit)
        if unit is None or "XResolution" not in page.tags or not all(page.resolution):
            return None
        return PixelSize(unit / page.resolution[0], unit / page.resolution[1])

    def _aperio(self, key: str) -> float | None:
        """Return a number from Aperio's list of fields, which Motic and others write too."""
        number = r"\d+(?:[.,]\d+)?(?:e-?\d+)?|\.\d+"
        field = rf"(?:^|[|;\n])\s*{key}\s*=\s*({number})"
        stated = re.search(field, self._page.description, re.IGNORECASE)
        return float(stated[1].replace(",", ".")) if stated and self._ome is None else None
