"""Slide formats that cannot be read, and how to convert each."""

from pathlib import Path

_QUPATH = "open it in QuPath and choose File > Export images > OME TIFF"
_VIEWER = "export it from the scanner's own software as SVS, pyramidal TIFF or DICOM"

SCANNER_FORMATS = {
    ".vsi": ("Olympus VSI", _QUPATH),
    ".isyntax": ("Philips iSyntax", "export it from Philips's software as TIFF or DICOM"),
    ".i2syntax": ("Philips iSyntax", "export it from Philips's software as TIFF or DICOM"),
    ".kfb": ("KFBIO KFB", "convert it to SVS or TIFF with KFBIO's converter"),
    ".kfbf": ("KFBIO KFBF", _VIEWER),
    ".sdpc": ("Sqray SDPC", _VIEWER),
    ".dyqx": ("Sqray DYQX", _VIEWER),
    ".mds": ("Motic MDS", _VIEWER),
    ".mdsx": ("Motic MDSX", _VIEWER),
    ".tmap": ("UNIC TMAP", _VIEWER),
    ".tron": ("InteMedic TRON", _VIEWER),
    ".zyp": ("Winmedic ZYP", _VIEWER),
    ".ibl": ("Bingli IBL", _VIEWER),
    ".rts": ("Omnyx RTS", _VIEWER),
    ".vsf": ("VMscope VSF", _VIEWER),
    ".iris": ("Iris", _VIEWER),
    ".szi": ("zipped Deep Zoom", _VIEWER),
    ".zif": ("Zoomify ZIF", _VIEWER),
}
MICROSCOPE_FORMATS = {
    ".nd2": ("Nikon ND2", _QUPATH),
    ".lif": ("Leica LIF", _QUPATH),
    ".lof": ("Leica LOF", _QUPATH),
    ".zvi": ("Zeiss ZVI", _QUPATH),
    ".oir": ("Olympus OIR", _QUPATH),
    ".oib": ("Olympus OIB", _QUPATH),
    ".oif": ("Olympus OIF", _QUPATH),
    ".ims": ("Imaris IMS", _QUPATH),
    ".im3": ("Akoya IM3", "export its component data from inForm as TIFF"),
    ".mcd": ("Standard BioTools MCD", "export it from MCD Viewer as OME-TIFF"),
    ".jp2": ("JPEG 2000", _QUPATH),
    ".jpx": ("JPEG 2000", _QUPATH),
}
"""Formats that other napari plugins read, so this one's reader does not offer to."""

FOREIGN_FORMATS = SCANNER_FORMATS | MICROSCOPE_FORMATS


def is_foreign(path: Path) -> bool:
    """Return whether a file is named as a format that cannot be read."""
    return path.suffix.lower() in FOREIGN_FORMATS


def how_to_convert(path: Path) -> str:
    """Return a message that names a file's format and says how to convert it."""
    name, advice = FOREIGN_FORMATS[path.suffix.lower()]
    return f"it is in the {name} format, which napari-tsor cannot read. To convert it, {advice}"
