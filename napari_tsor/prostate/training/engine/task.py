"""What the training loop needs from a module."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from napari_tsor.prostate.inference.runtime.base import EncoderWeights
from napari_tsor.prostate.inference.runtime.with_torch import load_encoder
from napari_tsor.prostate.training.engine.ddp import TrainingGroup
from napari_tsor.prostate.training.engine.job import ModuleJob
from napari_tsor.prostate.training.engine.trainable_encoder import (
    TrainableEncoder,
    training_precision,
)


@dataclass(frozen=True)
class EpochScore:
    """A module's result on the validation slides after an epoch."""

    figures: dict[str, float | None]
    score: float = 0
    """The last of the epochs with the highest score is kept."""
    confusion: list[list[int]] | None = None
    collapsed: bool = False


class Task(nn.Module, ABC):
    """One module's networks and data, as the training loop sees them."""

    items: int
    """How many slides, or patches, make an epoch."""

    def __init__(self, job: ModuleJob, group: TrainingGroup) -> None:
        super().__init__()
        self.job, self.settings, self.group = job, job.settings, group
        self.encoder = self.new_encoder()

    def new_encoder(self) -> TrainableEncoder:
        """Load the job's starting weights into a new encoder."""
        job, device = self.job, self.group.device
        encoder = load_encoder(EncoderWeights(job.encoder, job.encoder_file)).to(device)
        dtype = training_precision(device, full_precision=job.full_precision)
        return TrainableEncoder(encoder, job.encoder.patch_px, dtype)

    @abstractmethod
    def prepare(self) -> None:
        """Measure what is needed before the first step. A resumed run skips this."""

    @abstractmethod
    def load(self, items: Sequence[int], epoch: int) -> Any:
        """Read a batch. This runs in a thread, ahead of the device."""

    @abstractmethod
    def parts(self, batch: Any) -> Iterator[Any]:
        """Split a batch into parts that fit the memory."""

    @abstractmethod
    def forward(self, part: Any) -> Tensor:
        """Return a part's loss, summed over its items."""

    def after_step(self, share_done: float) -> None:
        """Update whatever the optimiser does not, after each of its steps."""

    @abstractmethod
    def validate(self, on_batch: Callable[[], None]) -> EpochScore:
        """Score the networks on the validation slides, and call `on_batch` after each batch."""
