"""A training slide's embeddings. It needs no torch on a CPU, so a cluster's workers start fast."""

import threading
from dataclasses import dataclass

from napari_tsor.progress import Listener
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.inference.embedding import Bag, BagCache, embed
from napari_tsor.prostate.inference.runtime.base import EncoderWeights, PatchEncoder
from napari_tsor.prostate.inference.runtime.devices import choose_device, open_encoder
from napari_tsor.prostate.tsor.stain import View
from napari_tsor.slides.screening import screen
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.tissue import find_tissue

_opening = threading.Lock()
_warm: dict[tuple[str, str], PatchEncoder] = {}


@dataclass(frozen=True)
class Embedder:
    weights: EncoderWeights
    config: JobConfig
    views: int
    """Of a training slide; a validation slide has the plain one alone."""

    def __call__(self, labelled: LabelledSlide, listener: Listener) -> tuple[tuple[Bag, ...], bool]:
        """The bag of each view, and whether the slide is synthetic."""
        card, bags = self.weights.card, []
        cache, count = BagCache(card, labelled.path), self.views if labelled.split == "train" else 1
        with Slide(labelled.path) as slide:
            size, plain = self.config.pixel_size(slide.pixel_size), None
            for view in (View(labelled.fingerprint, number) for number in range(count)):
                bag = cache.load(view, size) if size else None
                if bag is None:
                    tissue = plain = plain or screen(slide, size, card.grid, listener)
                    if (grid := view.grid(card.grid)) != card.grid:
                        tissue = find_tissue(slide, plain.pixel_size, grid, plain.glass, listener)
                    bag = embed(tissue, self.encoder(listener), listener, view)
                    bag = cache.store(view, plain.pixel_size, bag)
                bags.append(bag)
            return tuple(bags), slide.is_synthetic

    def encoder(self, listener: Listener) -> PatchEncoder:
        """Opened once in each process."""
        key = (self.weights.card.model_dump_json(), self.config.device)
        with _opening:
            if key not in _warm:
                _warm.clear()
                device = choose_device(self.config.device)
                _warm[key] = open_encoder(self.weights, device, listener=listener)
            return _warm[key]


def release_encoder() -> None:
    """Training needs the GPU's memory back."""
    with _opening:
        _warm.clear()
