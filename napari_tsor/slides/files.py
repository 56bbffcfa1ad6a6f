"""Slide files on disk: finding them and naming them."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import openslide
import tifffile

from napari_tsor.slides.dicom_header import is_dicom, series_files, series_of
from napari_tsor.slides.foreign import FOREIGN_FORMATS, is_foreign

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
SLIDE_SUFFIXES = (
    ".svs", ".tif", ".tiff", ".btf", ".qptiff", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu",
    ".svslide", ".czi", ".avs", ".dcm", ".dicom", ".tf2", ".tf8", ".ptif", ".zarr",
    *_PICTURE_SUFFIXES, *FOREIGN_FORMATS,
)  # fmt: skip
"""The endings of slide files. Unreadable formats are included, so that they are reported."""

SYNTHETIC_MARK = "napari-tsor synthetic phantom"
"""A slide whose TIFF description holds this is generated, and every output says so."""

_SIDE_PICTURE = re.compile(r"(^|[\W_])(label|macro|thumb|thumbnail|preview|overview)s?$")
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "._")
_RESULT_FILES = {"grades.csv", "run.json", "metrics.json", "card.json"}


def slide_name(path: Path) -> str:
    """Return the file name without its extension; `.ome.tif` counts as one extension."""
    stem = path.stem
    return stem[:-4] if stem.lower().endswith(".ome") else stem


def is_annotation_mask(path: Path) -> bool:
    """Return whether a file is a mask of labels, which PANDA names `NAME_mask.tiff`."""
    return slide_name(path).lower().endswith("_mask")


def is_slide_folder(path: Path) -> bool:
    """Return whether a folder is itself one slide, as an OME-Zarr image is."""
    for name in ("zarr.json", ".zattrs"):
        with suppress(OSError):
            return bool(re.search(rb"multiscales|bioformats2raw", (path / name).read_bytes()))
    return False


def parts_of(path: Path) -> list[Path]:
    """Return every existing file that holds a part of a slide, sorted.

    Only headers are read. A file too damaged to name its other parts is the only part.
    """
    suffix = path.suffix.lower()
    if path.is_dir():
        return _files_below(path)
    if suffix == ".mrxs":
        others = _files_below(path.with_suffix(""))
    elif suffix in (".vms", ".vmu"):
        names = re.findall(rb"(?m)^\w*(?:File|Image)[^=\n]*=(.+)$", path.read_bytes())
        others = [path.parent / os.fsdecode(name.strip()) for name in names]
    elif suffix in (".tif", ".tiff", ".btf", ".tf2", ".tf8"):
        # A long list cannot afford to open every TIFF, and the OME standard asks for this name.
        others = _ome_companions(path) if ".ome" in path.name.lower() else []
    else:
        others = series_files(path)
    return sorted({path, *filter(os.path.isfile, others)})


def _files_below(folder: Path) -> list[Path]:
    return sorted(
        Path(parent, name)
        for parent, _, names in os.walk(folder)
        for name in names
        if not name.startswith(_LITTER)
    )


def _ome_companions(path: Path) -> list[Path]:
    """Return the files of an OME-TIFF whose planes are spread over several."""
    try:
        with tifffile.TiffFile(path) as file:
            ome = ElementTree.fromstring(file.ome_metadata or "<none/>")
    except Exception:  # opening the slide will say what is wrong
        return []
    return [
        path.parent / part.attrib["FileName"]
        for part in ome.iterfind(".//{*}UUID[@FileName]")
        if part.text != ome.get("UUID")  # a renamed file still calls itself by its old name
    ]


def find_slides(folder: Path) -> list[Path]:
    """Return every slide below a folder, sorted, whether or not its format can be read.

    Hidden files and folders are passed over, and so is an original beside its converted copy.
    """
    slides: list[Path] = []
    pictures: list[Path] = []
    visited: set[str] = set()
    without_fields: set[Path] = set()
    for root, folders, names in os.walk(folder, followlinks=True):
        parent = Path(root)
        if {"zarr.json", ".zattrs", ".zgroup", ".zarray"} & set(names):
            if is_slide_folder(parent):
                slides.append(parent)
            folders.clear()
            continue
        # Cohorts are often put together from links, and links can form a loop.
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(".") and os.path.realpath(parent / name) not in visited
        ]
        files = [
            parent / name
            for name in sorted(names)
            if name.lower().endswith(SLIDE_SUFFIXES) and not name.startswith(".")
        ]
        scans = [file for file in files if not is_picture(file)]
        slides += _one_per_slide([*scans, *_unmarked_dicom(parent, names)])
        if parent not in without_fields and "Slidedat.ini" not in names:
            pictures += filter(is_picture, files)
        if parent in without_fields or _RESULT_FILES & set(names):
            without_fields |= {
                parent / name for name in folders if _is_output(parent, name, folder)
            }
    readable = [slide for slide in slides if not is_foreign(slide)]
    converted = {(slide.parent, slide_name(slide)) for slide in readable}
    foreign = [
        slide
        for slide in filter(is_foreign, slides)
        if (slide.parent, slide_name(slide)) not in converted
    ]
    return sorted([*readable, *foreign, *_fields(pictures, readable)])


def is_picture(file: Path) -> bool:
    """Return whether a file is named as a PNG or JPEG picture."""
    return file.suffix.lower() in _PICTURE_SUFFIXES


def _is_output(parent: Path, name: str, searched: Path) -> bool:
    """Return whether a subfolder of a results folder holds only what this product wrote.

    Results may have been written among the slides, in the very folder that is searched.
    """
    return parent != searched or name in ("heatmaps", "figures")


def _fields(pictures: list[Path], slides: list[Path]) -> list[Path]:
    """Return the pictures, less the previews and labels that scanners save beside a slide."""
    taken = {slide_name(slide).casefold() for slide in slides}
    fields = []
    for picture in pictures:
        name = picture.name.casefold()
        prefixes = {name[: mark.start()] for mark in re.finditer(r"[._(]", name)}
        if not prefixes & taken and not _SIDE_PICTURE.search(picture.stem.casefold()):
            fields.append(picture)
    return fields


def dicom_slides(folder: Path) -> list[Path]:
    """Return one file for each whole-slide series that lies directly in a folder."""
    names = [file.name for file in folder.iterdir()]
    files = sorted(folder / name for name in names if name.lower().endswith((".dcm", ".dicom")))
    marked = filter(openslide.OpenSlide.detect_format, files)
    return _one_per_slide([*marked, *_unmarked_dicom(folder, names)])


def _unmarked_dicom(folder: Path, names: list[str]) -> list[Path]:
    """Return the slide files with no extension, as archives export DICOM, sorted."""
    files = sorted(folder / name for name in names if re.fullmatch(r"[^.]+(\.\d+)*", name))
    return [file for file in files if is_dicom(file) and openslide.OpenSlide.detect_format(file)]


def _one_per_slide(files: Iterable[Path]) -> list[Path]:
    """Return the files with only one for each DICOM series, any file of which opens all of it."""
    slides: dict[object, list[Path]] = {}
    for file in files:
        suffix = file.suffix.lower()
        may_be_dicom = suffix in (".dcm", ".dicom") or suffix not in SLIDE_SUFFIXES
        series = series_of(file) if may_be_dicom else None
        slides.setdefault(series or file, []).append(file)
    return [_first_that_opens(group) if len(group) > 1 else group[0] for group in slides.values()]


def _first_that_opens(series: list[Path]) -> Path:
    """Return the first file of a DICOM series that OpenSlide opens.

    Stored reviews are keyed on this file's content, so the choice must never change.
    """
    for file in series:
        with suppress(openslide.OpenSlideError), openslide.OpenSlide(file):
            return file
    return series[0]
