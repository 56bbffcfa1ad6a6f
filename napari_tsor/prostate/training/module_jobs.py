"""Putting a module's job together from the cohort, the patch cache and the module before."""

from collections.abc import Sequence
from functools import partial

from napari_tsor.errors import TsorError
from napari_tsor.progress import Listener
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.cohorts.label_table import LeftOutRow
from napari_tsor.prostate.cohorts.per_slide import each_usable, place_for
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.gleason import PATTERNS
from napari_tsor.prostate.inference.runtime.base import EncoderWeights
from napari_tsor.prostate.model_card import EncoderCard
from napari_tsor.prostate.presets import Module
from napari_tsor.prostate.training.data.patch_cache import cut_slide
from napari_tsor.prostate.training.engine.job import ModuleJob, TrainingSlide
from napari_tsor.prostate.tsor.module1 import pattern_targets
from napari_tsor.read_ahead import THREADS


def cut_slides(
    slides: Sequence[LabelledSlide], config: TrainConfig, encoder: EncoderCard, listener: Listener
) -> tuple[dict[LabelledSlide, TrainingSlide], list[LeftOutRow]]:
    """Cut each slide's patches into the cache. Return the slides that were cut, and the others."""
    grids = max(config.module_settings(module).grids for module in config.modules)
    place = place_for(config, [labelled.path for labelled in slides], threads=THREADS)
    cut = partial(cut_slide, config, encoder.grid, grids)
    made, left_out = each_usable(cut, slides, place, "Cutting patches", listener)
    unseen = [cuts[0].file for cuts in made.values() if not cuts[0].file.exists()]
    if unseen:
        raise TsorError(
            f"The patches in {unseen[0].parent} cannot be seen from this computer. Set TSOR_HOME "
            "to one shared folder, here and for the workers."
        )
    cut_by_slide = {
        labelled: TrainingSlide(
            name=labelled.name,
            fingerprint=labelled.fingerprint,
            isup=labelled.isup,
            patterns=pattern_targets(labelled),
            cuts=cuts,
        )
        for labelled, cuts in made.items()
    }
    return cut_by_slide, left_out


def module_job(
    module: Module,
    config: TrainConfig,
    weights: EncoderWeights,
    slides: dict[LabelledSlide, TrainingSlide],
    places: set[tuple[str, int, int]] | None = None,
) -> ModuleJob:
    """Return the job of one module.

    For Module 2, `places` is Module 1's patch set. Without it, those with most tissue are taken.
    """
    settings = config.module_settings(module)
    train, validation = (
        [slide for labelled, slide in slides.items() if labelled.split == split]
        for split in ("train", "validation")
    )
    patch_set = []
    if module == 2:
        ranked = sorted(
            (-share, number, index)
            for number, slide in enumerate(train)
            for index, share in enumerate(slide.cuts[0].shares)
            if places is None or (slide.fingerprint, *slide.cuts[0].cells[index]) in places
        )
        count = len(PATTERNS) * settings.patches_per_class if places is None else len(ranked)
        patch_set = [(number, index) for _, number, index in ranked[:count]]
        if len(patch_set) < 2:
            raise TsorError("Module 1's patches are not from this run's training slides.")
    return ModuleJob(
        module=module,
        settings=settings,
        seed=config.seed,
        full_precision=config.full_precision,
        encoder=weights.card,
        encoder_file=weights.file,
        train=train,
        validation=validation,
        patch_set=patch_set,
    )
