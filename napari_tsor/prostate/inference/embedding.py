"""One encoder pass over a slide's tissue, and the cache that saves training a second one."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from napari_tsor.progress import Listener, Progress, ignore
from napari_tsor.prostate.inference.predict_map import MapBuilder
from napari_tsor.prostate.inference.runtime.base import Floats, PatchEncoder
from napari_tsor.prostate.inference.trim_glass import WHOLE, Window
from napari_tsor.prostate.model_card import EncoderCard
from napari_tsor.prostate.tsor.stain import PLAIN, View
from napari_tsor.read_ahead import read_ahead
from napari_tsor.slides.identity import checksum
from napari_tsor.slides.source import PixelSize, Rgb
from napari_tsor.slides.stain import Mask
from napari_tsor.slides.tissue import Tissue
from napari_tsor.storage import cache_dir, write_file

_CACHE_VERSION = 3  # raise it when tissue detection, patches or augmentation change
_SORTED_RUN = 256  # patches; neighbours share tiles, so they are read close in time


@dataclass(frozen=True)
class Bag:
    """A slide as the grade head sees it."""

    embeddings: NDArray[np.floating[Any]]
    shares: Floats
    cells: NDArray[np.int32]


def embed(
    tissue: Tissue,
    encoder: PatchEncoder,
    listener: Listener = ignore,
    view: View = PLAIN,
    map_builder: MapBuilder | None = None,
) -> Bag:
    """Encode all of a slide's tissue, and return its bag.

    A `map_builder` is given each patch's spatial features. It needs a view that turns no patch.
    """
    count = len(tissue.cells)
    embeddings = np.empty((count, 0), np.float32)
    order = list(range(count))
    windows = [Window.around(mask) if encoder.card.trim else WHOLE for mask in tissue.masks]
    if encoder.card.trim:
        # Equal shapes together make batches, and small ones last keep every core busy to the end.
        order.sort(key=lambda i: (i // _SORTED_RUN, -windows[i].shape[0]))

    def read(index: int) -> tuple[Rgb, Mask]:
        patch, mask = view.apply(index, tissue.patch(index), tissue.masks[index])
        if map_builder:
            map_builder.add_pixels(index, patch)
        return Window.around(mask).cut(patch, mask) if encoder.card.trim else (patch, mask)

    for done, encoded in enumerate(encoder(read_ahead(read, order))):
        if done == 0:
            embeddings = np.empty((count, len(encoded.embedding)), np.float32)
        embeddings[order[done]] = encoded.embedding
        if map_builder:
            map_builder.add_features(order[done], encoded.features, windows[order[done]])
        listener(Progress("Examining tissue", done + 1, count))
    return Bag(embeddings, tissue.shares, tissue.cells)


class BagCache:
    """One slide's bags on disk, found by its content and by every setting that shapes them."""

    def __init__(self, encoder: EncoderCard, slide: Path) -> None:
        self._checksum = checksum(slide)
        key = hashlib.sha256(f"{_CACHE_VERSION} {encoder.model_dump_json()}".encode())
        self._folder = cache_dir() / "embeddings" / key.hexdigest()[:16]

    def load(self, view: View, pixel_size: PixelSize) -> Bag | None:
        """Return a view's bag, or None if it is not cached."""
        with suppress(OSError, safetensors.SafetensorError):  # absent or damaged
            stored = safetensors.numpy.load(self._file(view, pixel_size).read_bytes())
            return Bag(**stored)
        return None

    def store(self, view: View, pixel_size: PixelSize, bag: Bag) -> Bag:
        """Store a bag, and return it as it will load, so that cached runs train the same model."""
        bag = replace(bag, embeddings=bag.embeddings.astype(np.float16))
        write_file(self._file(view, pixel_size), safetensors.numpy.save(vars(bag)))
        return bag

    def _file(self, view: View, size: PixelSize) -> Path:
        name = f"{self._checksum}-{size.x:.6g}-{size.y:.6g}-{view.number}.safetensors"
        return self._folder / name
