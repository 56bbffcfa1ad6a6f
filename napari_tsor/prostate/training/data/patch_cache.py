"""Each slide's patches, cut once into a zarr store and found again by content and settings."""

import hashlib
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from pydantic import BaseModel, ConfigDict
from zarr.codecs import BloscCodec
from zarr.storage import ZipStore

from napari_tsor.errors import TsorError
from napari_tsor.progress import Listener
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.tsor.stain import View
from napari_tsor.slides.identity import checksum
from napari_tsor.slides.screening import screen
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import PixelSize, Rgb
from napari_tsor.slides.stain import Mask
from napari_tsor.slides.tissue import Grid, Tissue, find_tissue
from napari_tsor.storage import atomic, cache_dir

MAX_PATCHES = 128
"""The most patches that are kept of one slide on one grid. A larger slide keeps its darkest."""

_CACHE_VERSION = 2  # raise it when tissue detection or patches change
_DAMAGE = (OSError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile)


class Cut(BaseModel):
    """One slide's patches on one grid, the darkest first."""

    model_config = ConfigDict(frozen=True)

    file: Path
    cells: list[tuple[int, int]]
    shares: list[float]

    def read(self, indices: Sequence[int]) -> tuple[Rgb, Mask]:
        """Return the pixels and the tissue masks of the patches at these positions."""
        try:
            with _opened(self.file) as store:
                pixels, masks = (
                    zarr.open_array(store, path=name, mode="r", zarr_format=3).oindex[
                        np.array(indices)
                    ]
                    for name in ("pixels", "masks")
                )
        except _DAMAGE as error:
            with suppress(OSError):
                self.file.unlink()
            raise TsorError(
                f"The cached patches in {self.file} are gone or damaged. Resume the run, and they "
                "are cut again."
            ) from error
        return np.asarray(pixels), np.asarray(masks)


def cut_slide(
    config: JobConfig, grid: Grid, grids: int, labelled: LabelledSlide, listener: Listener
) -> list[Cut]:
    """Return a slide's patches on the plain grid, cutting them unless they are cached.

    A training slide is also cut on `grids - 1` shifted grids.
    """
    cuts, fingerprint, content = [], labelled.fingerprint, checksum(labelled.path)
    shifts = range(grids - 1 if labelled.split == "train" else 0)
    with Slide(labelled.path) as slide:
        size, plain = config.pixel_size(slide.pixel_size), None
        for shifted in [grid, *(View(fingerprint, 2 * n + 1).grid(grid) for n in shifts)]:
            file = _file(content, size, shifted)
            cut = _cached(file)
            if cut is None:
                if plain is None:
                    plain = screen(slide, size, grid, listener)
                tissue = plain
                if shifted != grid:
                    tissue = find_tissue(slide, plain.pixel_size, shifted, plain.glass)
                cut = _store(tissue, file)
            cuts.append(cut)
    return cuts


def _file(content: str, size: PixelSize | None, grid: Grid) -> Path:
    settings = hashlib.sha256(f"{_CACHE_VERSION} {size} {grid}".encode()).hexdigest()[:12]
    return cache_dir().absolute() / "patches" / f"{content}-{settings}.zarr.zip"


@contextmanager
def _opened(file: Path) -> Iterator[ZipStore]:
    # One zip file, since zarr would read a chunk that is missing from a folder as black.
    with zarr.core.sync.sync(ZipStore.open(file, mode="r")) as store:
        yield store


def _cached(file: Path) -> Cut | None:
    with suppress(*_DAMAGE), _opened(file) as store:
        facts: Any = zarr.open_group(store, mode="r", zarr_format=3).attrs
        return Cut(file=file, **facts)
    return None


def _store(tissue: Tissue, file: Path) -> Cut:
    # Marks are already painted over, so ink cannot pass for the darkest tissue.
    darkest: list[tuple[float, int, Rgb]] = []
    for index in range(len(tissue.cells)):
        patch = tissue.patch(index)
        darkest = sorted([*darkest, (float(patch[::2, ::2].mean()), index, patch)])[:MAX_PATCHES]
    order = [index for _, index, _ in darkest]
    cut = Cut(file=file, cells=tissue.cells[order].tolist(), shares=tissue.shares[order].tolist())
    pixels, masks = np.stack([patch for *_, patch in darkest]), tissue.masks[order]
    with atomic(file) as draft, ZipStore(draft, mode="w") as store:
        group = zarr.create_group(store, attributes=cut.model_dump(exclude={"file"}))
        options: Any = {"compressors": BloscCodec(cname="lz4", shuffle="noshuffle")}
        group.create_array("pixels", data=pixels, chunks=(1, *pixels.shape[1:]), **options)
        group.create_array("masks", data=masks, chunks=masks.shape, **options)
    return cut
