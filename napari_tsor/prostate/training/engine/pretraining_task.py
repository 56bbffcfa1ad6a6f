"""Module 2: a student learns to predict a teacher's output for another view of each patch."""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_tsor.prostate.training.engine.batches import Patches, Views
from napari_tsor.prostate.training.engine.ddp import TrainingGroup
from napari_tsor.prostate.training.engine.job import ModuleJob, TrainingSlide
from napari_tsor.prostate.training.engine.task import EpochScore, Task
from napari_tsor.prostate.tsor.augmentation import PIPELINES, draw
from napari_tsor.prostate.tsor.module2 import (
    _OUTPUT,
    VIEWS,
    _mlp,
    spread,
    teacher_momentum,
    view_loss,
)
from napari_tsor.read_ahead import read_ahead_batches

_COLLAPSE = 0.2  # of the spread that the encoder started with
_VALIDATION_PATCHES = 320


@dataclass(frozen=True)
class Batch:
    patches: Patches
    settings: list[NDArray[np.float32]]
    """For each of `VIEWS`."""

    def views(self, number: int, device: torch.device) -> Views:
        return self.patches.views(PIPELINES[VIEWS[number]], self.settings[number], device)


def load_batch(
    job: ModuleJob, slides: Sequence[TrainingSlide], chosen: Sequence[tuple[int, int]], epoch: int
) -> Batch:
    parts = [
        slides[slide].cuts[0].read([index for _, index in same])
        for slide, same in itertools.groupby(chosen, key=lambda place: place[0])
    ]
    random = job.random(epoch, *chosen[0])
    return Batch(
        Patches.joined(parts), [draw(PIPELINES[name], len(chosen), random) for name in VIEWS]
    )


class Module2Task(Task):
    first_spread: Tensor

    def __init__(self, job: ModuleJob, group: TrainingGroup) -> None:
        super().__init__(job, group)
        self.items = len(job.patch_set)
        self.projector, self.predictor = _mlp(self.encoder.size), _mlp(_OUTPUT)
        self.teacher = self.new_encoder().requires_grad_(False)
        self.teacher_projector = copy.deepcopy(self.projector).requires_grad_(False)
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
            self.first_spread.fill_(spread(torch.cat(list(map(self._plain, self._validation())))))

    def load(self, items: Sequence[int], epoch: int) -> Batch:
        chosen = sorted(self.job.patch_set[item] for item in items)
        return load_batch(self.job, self.job.train, chosen, epoch + 1)

    def parts(self, batch: Batch) -> Iterator[tuple[Views, Views, float]]:
        """The four terms of equations 6 and 7, so that one view is in memory at a time."""
        for number, weight in ((0, 1.0), (2, self.settings.stain_weight)):
            if weight:
                one, other = (batch.views(number + n, self.group.device) for n in (0, 1))
                yield one, other, weight / 2
                yield other, one, weight / 2

    def forward(self, part: tuple[Views, Views, float]) -> Tensor:
        for_student, for_teacher, weight = part
        with torch.no_grad():
            target = self.teacher_projector(self.teacher(for_teacher))  # equation 5
        prediction = self.predictor(self.projector(self.encoder(for_student)))  # equation 4
        return len(target) * weight * view_loss(prediction, target)

    @torch.no_grad()
    def after_step(self, share_done: float) -> None:
        teacher = [*self.teacher.parameters(), *self.teacher_projector.parameters()]
        student = [*self.encoder.parameters(), *self.projector.parameters()]
        torch._foreach_lerp_(teacher, student, 1 - teacher_momentum(share_done))  # type: ignore[arg-type]

    def validate(self, on_batch: Callable[[], None]) -> EpochScore:
        loss, embeddings = 0.0, []
        for batch in self._validation():
            embeddings.append(self._plain(batch))
            loss += sum(self(part).item() for part in self.parts(batch))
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
        views = batch.patches.views(PIPELINES["none"], batch.settings[0], self.group.device)
        return self.encoder(views)
