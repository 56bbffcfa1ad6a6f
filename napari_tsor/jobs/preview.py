"""What a training widget shows before a run starts. A window can import this."""

from dataclasses import dataclass

from napari_tsor.errors import TsorError
from napari_tsor.progress import Event, Listener, Notice
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.slides.source import Rgb

_PROBLEMS_SHOWN = 3


@dataclass(frozen=True)
class Forecast:
    """How long a training run will take, and on which device."""

    seconds: float
    device: str
    views: Rgb | None
    """Module 2's views of a few patches."""


def summarise_cohort(config: TrainConfig, listener: Listener) -> str:
    """Return a summary of the slides and labels that training would use."""
    from napari_tsor.prostate.training.cohort import training_cohort

    notices = []

    def collect(event: Event) -> None:
        listener(event)
        if isinstance(event, Notice):
            notices.append(event.text)

    try:
        return training_cohort(config, collect, _PROBLEMS_SHOWN).report(_PROBLEMS_SHOWN)
    except TsorError as error:  # too few slides, as a rule, and the notices say why
        raise TsorError("\n".join([str(error), *notices])) from error


def forecast(config: TrainConfig, download: bool, listener: Listener) -> Forecast | None:
    """Estimate how long training will take.

    Return None if the encoder is not on this computer and `download` is false.
    """
    from napari_tsor.prostate.training.pretrained import NotDownloadedError, pretrained_encoder
    from napari_tsor.prostate.training.time_estimate import estimate

    try:
        weights = pretrained_encoder(config, listener, download=download)
    except NotDownloadedError:
        return None
    return Forecast(*estimate(config, weights, listener))
