"""Loading and validation for Modules 1 and 3, which learn from each slide's bag of patches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from napari_tsor.prostate.training.data.patch_cache import MAX_PATCHES
from napari_tsor.prostate.training.engine.batches import Patches
from napari_tsor.prostate.training.engine.ddp import TrainingGroup
from napari_tsor.prostate.training.engine.job import ModuleJob, TrainingSlide
from napari_tsor.prostate.training.engine.task import EpochScore, Task
from napari_tsor.prostate.training.heads import validation
from napari_tsor.prostate.tsor.augmentation import PIPELINES, Pipeline, draw
from napari_tsor.prostate.tsor.module1 import (
    PatternHead,
    bag_probabilities,
    pattern_f1,
    pattern_loss,
)
from napari_tsor.prostate.tsor.module3 import GradeHead, cumulative, grade_loss
from napari_tsor.read_ahead import read_ahead_batches

_ATTENTION_SIZE = 64
_SAMPLE_SLIDES = 24


@dataclass(frozen=True)
class Bags:
    """The patches of several slides, with their tissue shares and augmentation settings."""

    slides: Sequence[TrainingSlide]
    shares: list[Tensor]
    patches: Patches
    pipeline: Pipeline
    settings: NDArray[np.float32]

    @property
    def patterns(self) -> Tensor:
        """Each slide's targets for patterns 3, 4 and 5."""
        return torch.tensor([slide.patterns for slide in self.slides])


def split_to_fit(sizes: Sequence[int], room: int) -> list[list[int]]:
    """Split slides into the fewest even parts that have at most `room` patches each.

    No part has only one slide, even if it is then too large: batch norm needs a second.
    """
    for count in range(1, max(1, len(sizes) // 2) + 1):
        parts = [part.tolist() for part in np.array_split(range(len(sizes)), count)]
        if all(sum(sizes[index] for index in part) <= room for part in parts):
            break
    return parts


class BagTask(Task):
    """What Modules 1 and 3 share: loading bags, embedding them, and the pattern head."""

    def __init__(
        self, job: ModuleJob, group: TrainingGroup, slides: Sequence[TrainingSlide]
    ) -> None:
        super().__init__(job, group)
        self.slides, self.items = slides, len(slides)
        self.patterns = PatternHead(self.encoder.size)

    def prepare(self) -> None:
        sample = self.job.random().permutation(self.items)[:_SAMPLE_SLIDES].tolist()
        embedded = self.embed_plain([self.slides[index] for index in sample], bag_size=8)
        self.adapt_to(torch.cat([embeddings[shares > 0] for _, embeddings, shares in embedded]))

    def adapt_to(self, embeddings: Tensor) -> None:
        """Fit each head's standardising to a sample of embeddings."""
        self.patterns.adapt_to(embeddings)

    def load(self, items: Sequence[int], epoch: int) -> list[Bags]:
        slides = [self.slides[item] for item in items]
        randoms = [self.job.random(epoch, item) for item in items]
        pipeline = PIPELINES[self.settings.augmentation]
        return list(self._in_parts(slides, randoms, pipeline, self.settings.bag_size))

    def parts(self, batch: list[Bags]) -> Iterator[Bags]:
        return iter(batch)

    def _in_parts(
        self,
        slides: Sequence[TrainingSlide],
        randoms: Sequence[np.random.Generator],
        pipeline: Pipeline,
        bag_size: int,
    ) -> Iterator[Bags]:
        plain = pipeline == PIPELINES["none"]
        cuts = [
            slide.cuts[0 if plain else random.integers(self.settings.grids)]
            for slide, random in zip(slides, randoms, strict=True)
        ]
        shares = [torch.tensor(cut.shares[:bag_size]) for cut in cuts]
        for part in split_to_fit(list(map(len, shares)), self.encoder.patches_at_once):
            yield Bags(
                [slides[i] for i in part],
                [shares[i] for i in part],
                Patches.joined([cuts[i].read(range(len(shares[i]))) for i in part]),
                pipeline,
                np.vstack([draw(pipeline, len(shares[i]), randoms[i]) for i in part]),
            )

    def embed(self, bags: Bags) -> tuple[Tensor, Tensor]:
        """Return embeddings and tissue shares by slide. Short bags are padded with shares of 0."""
        device = self.group.device
        embeddings = self.encoder(bags.patches.views(bags.pipeline, bags.settings, device))
        by_slide = list(embeddings.split([len(bag) for bag in bags.shares]))
        return pad_sequence(by_slide, True), pad_sequence(bags.shares, True).to(device)

    def embed_plain(
        self, slides: Sequence[TrainingSlide], bag_size: int = MAX_PATCHES
    ) -> Iterator[tuple[Bags, Tensor, Tensor]]:
        """Yield bags without augmentation, each with what `embed` returns for it."""

        def load(batch: Sequence[TrainingSlide]) -> list[Bags]:
            randoms = [self.job.random()] * len(batch)
            return list(self._in_parts(batch, randoms, PIPELINES["none"], bag_size))

        for batch in read_ahead_batches(load, slides, 4):
            for bags in batch:
                with torch.no_grad():
                    embedded = self.embed(bags)
                yield bags, *embedded

    def held_out(
        self, predict: Callable[[Tensor, Tensor], Tensor], width: int, on_batch: Callable[[], None]
    ) -> Tensor:
        """Return a row of predictions for each validation slide. Each process makes its share."""
        rank, size = self.group.rank, self.group.size
        rows = [torch.zeros(0, width)]
        for _, embeddings, shares in self.embed_plain(self.job.validation[rank::size]):
            rows.append(predict(embeddings, shares).cpu())
            on_batch()
        table = torch.zeros(len(self.job.validation), width)
        table[rank::size] = torch.cat(rows)
        return self.group.total(table)

    def bag_patterns(self, embeddings: Tensor, shares: Tensor) -> Tensor:
        return bag_probabilities(self.patterns(embeddings), shares, self.settings.top_k)


class Module1Task(BagTask):
    """Module 1, validated by its F1 score for the patterns on a slide."""

    def __init__(self, job: ModuleJob, group: TrainingGroup) -> None:
        slides = [slide for slide in job.train if slide.isup or job.settings.benign_slides]
        super().__init__(job, group, slides)

    def forward(self, part: Bags) -> Tensor:
        found = self.bag_patterns(*self.embed(part))
        return len(found) * pattern_loss(found, part.patterns.to(found.device))

    def validate(self, on_batch: Callable[[], None]) -> EpochScore:
        found = self.held_out(self.bag_patterns, 3, on_batch)
        targets = torch.tensor([slide.patterns for slide in self.job.validation])
        f1 = pattern_f1(found, targets)
        return EpochScore({"validation loss": pattern_loss(found, targets).item(), "F1": f1}, f1)


class Module3Task(BagTask):
    """Module 3, validated by kappa and the detection AUC."""

    def __init__(self, job: ModuleJob, group: TrainingGroup) -> None:
        super().__init__(job, group, job.train)
        self.head = GradeHead(self.encoder.size, _ATTENTION_SIZE, self.settings.loss)

    def adapt_to(self, embeddings: Tensor) -> None:
        super().adapt_to(embeddings)
        self.head.adapt_to(embeddings)

    def forward(self, part: Bags) -> Tensor:
        embeddings, shares = self.embed(part)
        grades = torch.tensor([slide.isup for slide in part.slides], device=shares.device)
        loss = grade_loss(self.head(embeddings, shares)[0], grades)
        weight = self.settings.pattern_weight
        if weight:
            found = self.bag_patterns(embeddings, shares)
            loss = loss + weight * pattern_loss(found, part.patterns.to(found.device))
        return len(grades) * loss

    def validate(self, on_batch: Callable[[], None]) -> EpochScore:
        width = self.head.ordinal.out_features
        outputs = self.held_out(lambda *bags: self.head(*bags)[0], width, on_batch)
        grades = torch.tensor([slide.isup for slide in self.job.validation])
        logits, truth = cumulative(outputs).numpy(), grades.numpy()
        card = validation.figures("", logits, truth)
        figures = {
            "validation loss": grade_loss(outputs, grades).item(),
            "kappa": card.kappa,
            "detection AUC": card.detection_auc,
        }
        # With one score for all, the last epoch is kept: choosing would flatter these figures.
        return EpochScore(figures, confusion=validation.confusion(logits, truth))
