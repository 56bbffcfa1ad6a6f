"""The cohort's summary and the time estimate, worked out in the background."""

from collections.abc import Callable

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QVBoxLayout, QWidget

from napari_tsor.gui.job_runner import JobRunner
from napari_tsor.gui.parts import Text, fill
from napari_tsor.gui.training.monitor import duration
from napari_tsor.jobs.preview import Forecast
from napari_tsor.prostate.config import TrainConfig


class Preview(QWidget):
    """The lines under a training form that say what Start would do."""

    failed = Signal(str)
    views_ready = Signal(object)

    def __init__(self, reword: Callable[[str], str]) -> None:
        super().__init__()
        self._reword = reword
        self._config: TrainConfig | None = None
        self.summary, self.estimate = Text(), Text(style="font-weight: bold;")
        self.download_button = QPushButton("Download the encoder and estimate the time")
        self.download_button.clicked.connect(lambda: self._forecast(download=True))
        fill(self, QVBoxLayout(), (self.summary, self.estimate, self.download_button))
        self.job = JobRunner(self)
        self.job.progressed.connect(lambda step: self.estimate.say(f"{step.stage}…"))
        self.job.finished.connect(self._on_result)
        self.job.failed.connect(self._on_failure)
        self.clear()

    def show_for(self, config: TrainConfig) -> None:
        """Start summarising the cohort, and then estimating the time."""
        self._config = config
        self.job.start("napari_tsor.jobs.preview:summarise_cohort", config)
        self.estimate.say("Reading the labels…")

    def clear(self) -> None:
        """Stop the work, and remove its text."""
        self.job.cancel()
        self.summary.say("")
        self.estimate.say("")
        self.download_button.hide()

    def end(self) -> None:
        """End the worker, so that its memory, on the GPU too, is free for training."""
        self.job.cancel()
        self.job.worker.close()

    def _forecast(self, *, download: bool) -> None:
        self.download_button.hide()
        self.estimate.say("Estimating the time…")
        self.job.start("napari_tsor.jobs.preview:forecast", self._config, download)

    def _on_result(self, result: str | Forecast | None) -> None:
        if isinstance(result, str):
            self.summary.say(self._reword(result))
            self._forecast(download=False)
        elif result is None:
            self.download_button.show()
            self.estimate.say("Starting downloads the encoder from huggingface.co, once.")
        else:
            self.end()
            where = "the CPU" if result.device == "cpu" else "the GPU"
            self.estimate.say(f"Estimated time on {where}: {duration(result.seconds)}.")
            if result.views is not None:
                self.views_ready.emit(result.views)

    def _on_failure(self, message: str) -> None:
        self.estimate.say("")
        self.failed.emit(message)
