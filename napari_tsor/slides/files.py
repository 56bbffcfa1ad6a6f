"""Slide files on disk: finding them and naming them."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import openslide

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
SLIDE_SUFFIXES = (
    ".svs", ".tif", ".tiff", ".btf", ".qptiff", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu",
    ".svslide", ".czi", ".avs", ".dcm", ".zarr", *_PICTURE_SUFFIXES,
)  # fmt: skip

SYNTHETIC_MARK = "napari-tsor synthetic phantom"
"""A slide whose TIFF description holds this is generated, and every front says so."""

_SIDE_PICTURE = re.compile(r"(^|[\W_])(label|macro|thumb|thumbnail|preview|overview)s?$")
_RESULT_FILES = {"grades.csv", "run.json", "metrics.json", "card.json"}


def slide_name(path: Path) -> str:
    """The file name without its extension; `.ome.tif` counts as one extension."""
    stem = path.stem
    return stem[:-4] if stem.lower().endswith(".ome") else stem


def is_annotation_mask(path: Path) -> bool:
    """PANDA keeps a `NAME_mask.tiff` of labels for each slide."""
    return slide_name(path).lower().endswith("_mask")


def is_slide_folder(path: Path) -> bool:
    """Whether a folder is itself one slide, as an OME-Zarr image is."""
    for name in ("zarr.json", ".zattrs"):
        with suppress(OSError):
            return bool(re.search(rb"multiscales|bioformats2raw", (path / name).read_bytes()))
    return False


def find_slides(folder: Path) -> list[Path]:
    """Every slide below a folder, sorted. Hidden files and folders are passed over."""
    slides: list[Path] = []
    pictures: list[Path] = []
    visited: set[str] = set()
    without_fields: set[Path] = set()
    for root, folders, names in os.walk(folder, followlinks=True):
        parent = Path(root)
        if {"zarr.json", ".zattrs", ".zgroup", ".zarray"} & set(names):
            slides += [parent] * is_slide_folder(parent)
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
        slides += _one_per_slide(file for file in files if not is_picture(file))
        if parent not in without_fields and "Slidedat.ini" not in names:
            pictures += filter(is_picture, files)
        if parent in without_fields or _RESULT_FILES & set(names):
            without_fields |= {
                parent / name for name in folders if _is_output(parent, name, folder)
            }
    return sorted([*slides, *_fields(pictures, slides)])


def is_picture(file: Path) -> bool:
    return file.suffix.lower() in _PICTURE_SUFFIXES


def _is_output(parent: Path, name: str, searched: Path) -> bool:
    """Of a folder in a results folder. Results may have been written among the slides."""
    return parent != searched or name in ("heatmaps", "figures")


def _fields(pictures: list[Path], slides: list[Path]) -> list[Path]:
    """Without the previews and labels that scanners save beside a slide, under its name."""
    taken = {slide_name(slide).casefold() for slide in slides}
    return [
        picture
        for picture in pictures
        for name in [picture.name.casefold()]
        if not any(name[: mark.start()] in taken for mark in re.finditer(r"[._(]", name))
        and not _SIDE_PICTURE.search(picture.stem.casefold())
    ]


def dicom_slides(folder: Path) -> list[Path]:
    """One file for each whole-slide series that lies directly in a folder."""
    files = sorted(file for file in folder.iterdir() if file.suffix.lower() == ".dcm")
    return _one_per_slide(filter(openslide.OpenSlide.detect_format, files))


def _one_per_slide(files: Iterable[Path]) -> list[Path]:
    """A DICOM slide is a series of files, any of which opens all of it."""
    slides: dict[object, Path] = {}
    for file in files:
        series = None
        if file.suffix.lower() == ".dcm":
            with suppress(openslide.OpenSlideError), openslide.OpenSlide(file) as slide:
                series = slide.properties.get("dicom.SeriesInstanceUID")
        slides.setdefault(series or file, file)
    return list(slides.values())
