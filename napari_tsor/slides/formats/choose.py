"""Choosing the source that reads a file, or saying in plain words why none can."""

from contextlib import suppress
from pathlib import Path

import openslide

from napari_tsor.errors import SlideError
from napari_tsor.slides.files import dicom_slides, is_slide_folder, parts_of
from napari_tsor.slides.first_use import first_use
from napari_tsor.slides.foreign import how_to_convert, is_foreign
from napari_tsor.slides.formats.colour_depth import with_8_bit_colour
from napari_tsor.slides.formats.leica import LeicaSource
from napari_tsor.slides.formats.openslide_source import OpenSlideSource
from napari_tsor.slides.formats.padding import without_padding
from napari_tsor.slides.formats.picture_source import PICTURE_KINDS, PictureSource
from napari_tsor.slides.formats.split_colour import join_if_brightfield
from napari_tsor.slides.formats.tiff_source import TiffSource
from napari_tsor.slides.formats.upright import upright
from napari_tsor.slides.formats.ventana import open_ventana
from napari_tsor.slides.source import Source, UnsuitedError, check_size

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_CZI_MAGIC = b"ZISR"
_VENDOR_NAMES = {
    "aperio": "Aperio SVS", "dicom": "DICOM", "leica": "Leica SCN", "mirax": "MIRAX",
    "philips": "Philips TIFF", "ventana": "Ventana BIF",
}  # fmt: skip
_VAST_PIXELS = 1_000_000_000
_MAX_PIXELS_PER_BYTE = 20_000


def slide_at(path: Path) -> Path:
    """Return the path itself, or for a folder of one DICOM series, the file that stands for it."""
    if not path.is_dir() or is_slide_folder(path):
        return path
    series = dicom_slides(path)
    if len(series) != 1:
        holds = f"{len(series)} DICOM slides; open a file in it" if series else "no single slide"
        raise UnsuitedError(f"Cannot open {path.name}: it is a folder that holds {holds}.")
    return series[0]


def open_source(path: Path) -> Source:
    """Open a slide upright and with 8-bit colour, or raise a `SlideError` that names the cause."""
    try:
        source = _open(path)
        try:
            _check_claims(source, path)
            return join_if_brightfield(upright(with_8_bit_colour(source)))
        except BaseException:
            source.close()
            raise
    except OSError as error:
        raise SlideError(f"Cannot open {path}: {error.strerror or error}.") from error
    except SlideError as error:
        raise type(error)(f"Cannot open {path.name}: {error}.") from error
    except Exception as error:  # a broken header can fail anywhere in a parser
        detail = f" ({error})" if " " in str(error) else ""  # a bare index or key explains nothing
        message = f"Cannot open {path.name}: the file is damaged or cut short{detail}."
        raise SlideError(message) from error


def _check_claims(source: Source, path: Path) -> None:
    """Refuse sizes that no real slide has, and that would take hours to go through."""
    for level in source.levels:
        check_size(level)
    full, coarsest = source.levels[0], source.levels[-1]
    pixels = coarsest.width * coarsest.height
    if pixels > _VAST_PIXELS:
        stored_bytes = sum(part.stat().st_size for part in parts_of(path))
        if pixels > _MAX_PIXELS_PER_BYTE * stored_bytes:
            raise SlideError(
                f"it claims to be {full.width} x {full.height} pixels, but holds far too little "
                "for that; copy or export the slide again"
            )


def _open(path: Path) -> Source:
    # Zarr, CZI and DICOM are imported when they are needed, since their libraries load slowly.
    if path.is_dir():
        with first_use("zarr"):
            from napari_tsor.slides.formats.zarr_source import ZarrSource

            return ZarrSource(path)
    with path.open("rb") as file:
        magic = file.read(4)
    if is_foreign(path):  # before the content is looked at: a VSI file is a TIFF of a preview
        raise SlideError(how_to_convert(path))
    if not magic:
        raise SlideError("the file is empty")
    if magic == _CZI_MAGIC:
        with first_use("pylibCZIrw"):
            from napari_tsor.slides.formats.czi_source import CziSource
        return CziSource(path)
    with first_use("openslide"):
        vendor = openslide.OpenSlide.detect_format(path)
    if magic in _TIFF_MAGIC and vendor in (None, "generic-tiff", "aperio"):
        return _open_tiff(path, vendor)
    if vendor is not None:
        return _open_scanner_format(path, vendor)
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        raise SlideError(f"a MIRAX file needs its folder '{path.stem}' beside it")
    if magic[:3] in PICTURE_KINDS:
        return PictureSource(path, magic[:3])
    if suffix in (".dcm", ".dicom"):  # radiology uses it too
        raise UnsuitedError("it is not a whole-slide DICOM file, or its header is incomplete")
    raise SlideError(
        "it is not in a known slide format; export it as SVS, OME-TIFF or DICOM, or copy it again"
    )


def _open_tiff(path: Path, vendor: str | None) -> Source:
    tiff = TiffSource(path)
    if vendor != "aperio" or not tiff.is_jpeg_2000:
        return tiff
    # Aperio's JPEG 2000 has colour spaces of its own, which OpenSlide knows.
    tiff.close()
    source = _open_scanner_format(path, vendor)
    source.levels = without_padding(source)
    source.orientation = tiff.orientation
    return source


def _open_scanner_format(path: Path, vendor: str) -> Source:
    try:
        if vendor == "dicom":
            with first_use("pydicom", "source"):
                from napari_tsor.slides.formats.dicom_source import open_dicom
            return open_dicom(path)
        return OpenSlideSource(path)
    except openslide.OpenSlideError as error:
        # Where these fail too, OpenSlide's reason is the clearer one.
        with suppress(ValueError, LookupError, ArithmeticError, SyntaxError, StopIteration):
            if vendor == "ventana" and "direction" in str(error):
                return open_ventana(path)
            if vendor == "leica":
                return LeicaSource(path)
        raise SlideError(
            f"this {_VENDOR_NAMES.get(vendor, vendor.title())} file is incomplete, or of a kind "
            f"that cannot be read ({error}). Copy it again, or export it from the scanner's own "
            "software as SVS or OME-TIFF"
        ) from error
