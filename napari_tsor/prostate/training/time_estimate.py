"""How long a run will take, from timing a little of it on this computer."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from napari_tsor.errors import TsorError
from napari_tsor.progress import Listener, Progress, steady
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.inference.runtime.base import EncoderWeights
from napari_tsor.prostate.inference.runtime.devices import choose_device, open_encoder
from napari_tsor.prostate.training.cohort import training_cohort
from napari_tsor.prostate.training.data.embed_cohort import view_count
from napari_tsor.prostate.training.engine.ddp import TrainingGroup
from napari_tsor.prostate.training.engine.job import ModuleJob
from napari_tsor.prostate.training.engine.run_module import new_task
from napari_tsor.prostate.training.galleries import view_preview
from napari_tsor.prostate.training.module_jobs import cut_slides, module_job
from napari_tsor.slides.source import Rgb

_SAMPLE_SLIDES = 4
_FIXED_SECONDS = 30  # loading, converting the encoder, fitting the heads and checking fp16
_READ_SECONDS = 0.004  # for each patch; the sample's own may be cached already
_HEAD_SECONDS = 0.02  # for each slide
_FORWARD_SHARE = 0.3  # of a training step
_TRIMMED_SHARE = 0.6  # of the area of a core's patches, which trimming the glass leaves


def estimate(
    config: TrainConfig, weights: EncoderWeights, listener: Listener
) -> tuple[float, str, Rgb | None]:
    """Return the seconds from a cold start, the device, and for Module 2 a picture of its views."""
    report = steady(listener, Progress("Estimating the time"))
    slides = [slide for slide in training_cohort(config, report).slides if slide.split != "test"]
    training = [slide for slide in slides if slide.split == "train"]
    # Cancer first, since Module 1 may learn from nothing else.
    sample = sorted(training, key=lambda slide: (not slide.isup, slide.fingerprint))[
        :_SAMPLE_SLIDES
    ]
    cut, unusable = cut_slides(sample, config, weights.card, report)
    if not cut:
        raise TsorError(f"{unusable[0].slide}: {unusable[0].detail}")
    sizes = np.array([len(slide.cuts[0].cells) for slide in cut.values()])
    device, views = choose_device(config.device), None

    encoded = sizes.mean() * len(slides) * view_count(config, len(slides))
    per_patch = _READ_SECONDS + _encoding_seconds(module_job(3, config, weights, cut), device)
    seconds = _FIXED_SECONDS + encoded * per_patch + _HEAD_SECONDS * len(slides)
    if not config.trains_encoder:
        return seconds, device, views
    for module in config.modules:
        job = module_job(module, config, weights, cut)
        if module == 2:
            views, seconds = view_preview(job), _FIXED_SECONDS
        report(Progress("Timing a step"))
        patches = job.settings.epochs * patches_per_epoch(job, slides, sizes)
        seconds += patches * training_seconds(job, device) / config.processes
    return seconds, device, views


def patches_per_epoch(
    job: ModuleJob, slides: Sequence[LabelledSlide], sizes: NDArray[Any]
) -> float:
    """Return the patches that an epoch trains on. A validation patch counts as a part of one.

    `sizes` holds the number of patches of each slide in a sample.
    """
    settings, training = job.settings, [slide for slide in slides if slide.split == "train"]
    if job.module == 2:
        return min(4 * settings.patches_per_class, 0.7 * sizes.mean() * len(training))
    held_out = sizes.mean() * sum(slide.split == "validation" for slide in slides)
    learners = sum(job.module > 1 or settings.benign_slides or c.isup > 0 for c in training)
    return learners * sizes.clip(max=settings.bag_size).mean() + _FORWARD_SHARE * held_out


def _encoding_seconds(job: ModuleJob, device: str) -> float:
    cut = job.train[0].cuts[0]
    patches = list(zip(*cut.read(range(min(16, len(cut.cells)))), strict=True))
    encoder = open_encoder(EncoderWeights(job.encoder, job.encoder_file), device)
    share = _TRIMMED_SHARE if encoder.card.trim else 1
    return share * _warm_seconds(lambda: list(encoder(patches))) / len(patches)


def training_seconds(job: ModuleJob, device: str) -> float:
    """Return the seconds that a training step takes for each patch."""
    most = 40
    if device == "cpu":  # it gains nothing from a larger batch, so a few patches tell its speed
        most = 4 if job.module == 2 else 16
    settings = job.settings.model_copy(update={"bag_size": most, "grids": 1})
    task = new_task(
        job.model_copy(update={"settings": settings}), TrainingGroup(torch.device(device))
    )
    items = list(range(min(task.items, most if job.module == 2 else 1)))

    def step() -> None:
        for part in task.parts(task.load(items, 0)):
            loss = task(part)
            loss.backward()
            loss.item()  # waits for a GPU

    count = len(items) if job.module == 2 else min(most, len(job.train[0].cuts[0].cells))
    return _warm_seconds(step) / count


def _warm_seconds(work: Callable[[], object]) -> float:
    """Do the work twice, and return the seconds of the second time."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
