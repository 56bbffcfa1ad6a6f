"""Loading and validation for Module 2, whose method is in tsor/module2.py."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_tsor.prostate.training.engine.batches import Patches
from napari_tsor.prostate.training.engine.ddp import TrainingGroup
from napari_tsor.prostate.training.engine.job import ModuleJob, TrainingSlide
from napari_tsor.prostate.training.engine.task import EpochScore, Task
from napari_tsor.prostate.tsor.augmentation import PIPELINES, Views, draw
from napari_tsor.prostate.tsor.module2 import (
    OUTPUT_SIZE,
    VIEWS,
    LossTerm,
    StudentTeacher,
    spread,
    teacher_momentum,
)
from napari_tsor.read_ahead import read_ahead_batches

_COLLAPSE = 0.2  # of the spread that the encoder started with
_VALIDATION_PATCHES = 320
# Equation 7 is a mean over the outputs. It is trained and recorded at this multiple, as BYOL's is,
# so that gradient clipping and Adam's epsilon meet gradients of the usual size. Checkpoints hold
# their moments and their best score at this scale.
LOSS_SCALE = OUTPUT_SIZE


@dataclass(frozen=True)
class Batch:
    """Patches, with the settings that turn them into Module 2's four views."""

    patches: Patches
    settings: list[NDArray[np.float32]]
    """The augmentation settings of each of `VIEWS`."""

    def views(self, device: torch.device) -> list[Views]:
        return [
            self.patches.views(PIPELINES[name], settings, device)
            for name, settings in zip(VIEWS, self.settings, strict=True)
        ]


def load_batch(
    job: ModuleJob, slides: Sequence[TrainingSlide], chosen: Sequence[tuple[int, int]], epoch: int
) -> Batch:
    """Read the chosen patches, each given as its slide's position and its own in that slide."""
    parts = [
        slides[slide].cuts[0].read([index for _, index in same])
        for slide, same in itertools.groupby(chosen, key=lambda place: place[0])
    ]
    random = job.random(epoch, *chosen[0])
    return Batch(
        Patches.joined(parts), [draw(PIPELINES[name], len(chosen), random) for name in VIEWS]
    )


class Module2Task(Task):
    """Module 2 on the patch set, validated by its loss and by the spread of its embeddings."""

    network: StudentTeacher
    first_spread: Tensor

    def __init__(self, job: ModuleJob, group: TrainingGroup) -> None:
        super().__init__(job, group)
        self.items = len(job.patch_set)
        # Building an encoder draws random numbers, which must not shift the heads' first weights.
        with torch.random.fork_rng(devices=[]):
            teacher = self.new_encoder()
        network = StudentTeacher(
            self.encoder, teacher, self.encoder.size, self.settings.stain_weight
        )
        # The network's parts are registered in its place, under their keys in a checkpoint.
        object.__setattr__(self, "network", network)
        self.projector, self.predictor = network.projector, network.predictor
        self.teacher, self.teacher_projector = network.teacher_encoder, network.teacher_projector
        self.register_buffer("first_spread", torch.ones(()))
        count = min(_VALIDATION_PATCHES, max(self.settings.batch_size, self.items // 8))
        ranked = sorted(
            (index, number)
            for number, slide in enumerate(job.validation)
            for index in range(len(slide.cuts[0].cells))
        )
        self._held_out = [(number, index) for index, number in ranked[:count]]

    def prepare(self) -> None:
        with torch.no_grad():
            embeddings = [self._plain(batch) for batch in self._validation()]
            self.first_spread.fill_(spread(torch.cat(embeddings)))

    def load(self, items: Sequence[int], epoch: int) -> Batch:
        chosen = sorted(self.job.patch_set[item] for item in items)
        return load_batch(self.job, self.job.train, chosen, epoch + 1)

    def parts(self, batch: Batch) -> Iterator[LossTerm]:
        return iter(self.network.terms(batch.views(self.group.device)))

    def forward(self, part: LossTerm) -> Tensor:
        pixels, _ = part.for_student
        return LOSS_SCALE * len(pixels) * self.network.term_loss(part)

    def after_step(self, share_done: float) -> None:
        self.network.update_teacher(teacher_momentum(share_done))

    def validate(self, on_batch: Callable[[], None]) -> EpochScore:
        loss, embeddings = 0.0, []
        for batch in self._validation():
            embeddings.append(self._plain(batch))
            mean = self.network.loss(batch.views(self.group.device)).item()
            loss += LOSS_SCALE * len(batch.patches.pixels) * mean
            on_batch()
        loss /= len(self._held_out)
        now = spread(torch.cat(embeddings))
        # A collapsed network has the lowest loss of all, so it must never be the one kept.
        collapsed = not now > _COLLAPSE * self.first_spread
        return EpochScore({"validation loss": loss, "spread": now}, -loss, collapsed=collapsed)

    def _validation(self) -> Iterator[Batch]:
        def load(chosen: Sequence[tuple[int, int]]) -> Batch:
            return load_batch(self.job, self.job.validation, chosen, 0)

        return read_ahead_batches(load, self._held_out, max(2, self.settings.batch_size))

    def _plain(self, batch: Batch) -> Tensor:
        """Return the student's embeddings of the patches without augmentation."""
        views = batch.patches.views(PIPELINES["none"], batch.settings[0], self.group.device)
        return self.encoder(views)
