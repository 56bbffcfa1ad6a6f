"""Slide files on disk: finding them, naming them and telling them apart."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import openslide

SLIDE_SUFFIXES = (
    ".svs", ".tif", ".tiff", ".btf", ".qptiff", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu",
    ".svslide", ".czi", ".avs", ".dcm",
)  # fmt: skip

SYNTHETIC_MARK = "napari-tsor synthetic phantom"
"""A slide whose TIFF description holds this is generated, and every front says so."""

_SAMPLE_BYTES = 1 << 14
_SAMPLES = 64


def slide_name(path: Path) -> str:
    """The file name without its extension; `.ome.tif` counts as one extension."""
    stem = path.stem
    return stem[:-4] if stem.lower().endswith(".ome") else stem


def is_annotation_mask(path: Path) -> bool:
    """PANDA keeps a `NAME_mask.tiff` of labels for each slide."""
    return slide_name(path).lower().endswith("_mask")


def find_slides(folder: Path) -> list[Path]:
    """Every slide file below a folder, sorted. Hidden files and folders are passed over."""
    found = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        # Cohorts are often put together from links, and links can form a loop.
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(".") and os.path.realpath(Path(parent, name)) not in visited
        ]
        found += _one_per_slide(
            Path(parent, name)
            for name in sorted(names)
            if name.lower().endswith(SLIDE_SUFFIXES) and not name.startswith(".")
        )
    return sorted(found)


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


def fingerprint(path: Path) -> str:
    """Identify a slide by its content, whatever its name or folder.

    About 1 MB is hashed, spread evenly over the file, so a 5 GB slide costs no more than a
    small one.
    """
    digest = hashlib.sha256()
    # A MIRAX file is only a preview; the pixels lie in the folder of the same name.
    parts = sorted(path.with_suffix("").glob("*.dat")) if path.suffix.lower() == ".mrxs" else []
    for part in [path, *parts]:
        size = part.stat().st_size
        digest.update(str(size).encode())
        step = max(_SAMPLE_BYTES, (size - _SAMPLE_BYTES) // (_SAMPLES - 1))
        with part.open("rb") as handle:
            samples = []
            for offset in range(0, size, step):
                handle.seek(offset)
                samples.append(handle.read(_SAMPLE_BYTES))
            # Equal samples mean uncompressed blank glass, in which they could miss the tissue.
            if len(set(samples)) < len(samples):
                handle.seek(0)
                samples = [hashlib.file_digest(handle, "sha256").digest()]
        digest.update(b"".join(samples))
    return digest.hexdigest()[:32]
