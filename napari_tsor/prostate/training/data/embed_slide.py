"""A training slide's embeddings. It needs no torch on a CPU, so a cluster's workers start fast."""

from dataclasses import dataclass

from napari_tsor.progress import Listener
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.inference.embedding import Bag, BagCache, embed
from napari_tsor.prostate.inference.runtime.base import EncoderWeights, PatchEncoder
from napari_tsor.prostate.inference.runtime.devices import choose_device, open_encoder
from napari_tsor.prostate.inference.warm_model import WarmModel
from napari_tsor.prostate.tsor.stain import View
from napari_tsor.slides.screening import screen
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.tissue import find_tissue

WARM_ENCODER = WarmModel[PatchEncoder]()


@dataclass(frozen=True)
class Embedder:
    """The work of embedding one slide, which can be sent to another process."""

    weights: EncoderWeights
    config: JobConfig
    views: int
    """The number of views of a training slide. A validation slide has only the plain one."""

    def __call__(self, labelled: LabelledSlide, listener: Listener) -> tuple[tuple[Bag, ...], bool]:
        """Return the bag of each view, and whether the slide is synthetic."""
        card, bags = self.weights.card, []
        cache = BagCache(card, labelled.path)
        count = self.views if labelled.split == "train" else 1
        with Slide(labelled.path) as slide:
            size, plain = self.config.pixel_size(slide.pixel_size), None
            for view in (View(labelled.fingerprint, number) for number in range(count)):
                bag = cache.load(view, size) if size else None
                if bag is None:
                    if plain is None:
                        plain = screen(slide, size, card.grid, listener)
                    tissue, grid = plain, view.grid(card.grid)
                    if grid != card.grid:
                        tissue = find_tissue(slide, plain.pixel_size, grid, plain.glass, listener)
                    bag = embed(tissue, self.encoder(listener), listener, view)
                    bag = cache.store(view, plain.pixel_size, bag)
                bags.append(bag)
            return tuple(bags), slide.is_synthetic

    def encoder(self, listener: Listener) -> PatchEncoder:
        """Return the encoder, which each process opens only once."""
        key = (self.weights.card.model_dump_json(), self.config.device)

        def load() -> PatchEncoder:
            return open_encoder(self.weights, choose_device(self.config.device), listener=listener)

        return WARM_ENCODER.get(key, load)
