"""Reading the headers of DICOM files, and finding the files of one series."""

from pathlib import Path
from typing import Any

from napari_tsor.slides.first_use import first_use

_SERIES_UID = 0x0020000E


def is_dicom(path: Path) -> bool:
    """Return whether a file starts with DICOM's marker."""
    if not path.is_file():  # opening a pipe would wait for good
        return False
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def series_of(path: Path) -> str | None:
    """Return a file's series UID, or None if it is not DICOM or is too damaged to tell."""
    if not is_dicom(path):
        return None
    with first_use("pydicom"):
        from pydicom.filereader import read_partial  # slow to import

    def is_past_it(tag: int, *_: Any) -> bool:
        return tag > _SERIES_UID

    try:
        with path.open("rb") as file:
            return str(read_partial(file, is_past_it).SeriesInstanceUID)
    except Exception:  # a broken header can fail anywhere in the parser
        return None


def series_files(path: Path) -> list[Path]:
    """Return the files of a DICOM file's series, sorted. They all lie in its folder."""
    series = series_of(path)
    if series is None:
        return []
    return sorted(file for file in path.parent.iterdir() if series_of(file) == series)
