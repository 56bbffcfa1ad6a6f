"""The training loop of all three modules."""

import itertools
import math
import time
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from napari_tsor.errors import CancelledError, TsorError
from napari_tsor.progress import Event, Listener, Notice, Progress
from napari_tsor.prostate.training.engine.checkpoint import TrainingState
from napari_tsor.prostate.training.engine.task import Task
from napari_tsor.prostate.training.module_record import ModuleRecord
from napari_tsor.read_ahead import read_ahead

CHECKPOINT_EVERY_S = 120.0
_RECORD_EVERY_S = 2
_CURVE_POINTS = 300
_WARM_UP = 0.05
_BATCHES_AHEAD = 3


def rate_factor(step: int, steps: int) -> float:
    """Return the share of the full learning rate at a step: a warm-up, then cosine annealing.

    The warm-up spares the encoder Adam's first steps, which are taken on poor estimates.
    """
    return min(1, (step + 1) / (_WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


class Trainer:
    """The loop that trains a task, saves checkpoints and resumes from them."""

    def __init__(self, task: Task, record: ModuleRecord, folder: Path, listener: Listener) -> None:
        self.task, self.group, self.folder, self._listener = task, task.group, folder, listener
        settings = task.settings
        self.batch_size = min(settings.batch_size, task.items)
        if self.batch_size < 2 * self.group.size:  # for batch norm
            raise TsorError(
                f"Module {task.job.module} needs a batch of at least 2 for each process, and has "
                f"{self.batch_size} for {self.group.size}. Raise --batch-size, or add slides."
            )
        record.steps_per_epoch = math.ceil(task.items / self.batch_size)
        self.steps = settings.epochs * record.steps_per_epoch

        task.to(self.group.device)
        of_encoder, of_heads = [], []
        for name, parameter in task.named_parameters():
            if not parameter.requires_grad:
                continue
            if name.startswith("encoder."):
                of_encoder.append(parameter)
            else:
                of_heads.append(parameter)
        self._rates = (
            settings.learning_rate,
            settings.head_learning_rate or settings.learning_rate,
        )
        on_mps = self.group.device.type == "mps"
        parameter_groups = [{"params": of_encoder}, {"params": of_heads}]
        optimiser = torch.optim.Adam(parameter_groups, fused=not on_mps)
        scaler = torch.amp.GradScaler(enabled=task.encoder.dtype == torch.float16)
        self.state = TrainingState(task, optimiser, scaler, record)
        if not self.state.restore(folder):
            task.prepare()
        self._network: Any = task
        if self.group.size > 1:
            self._network = DistributedDataParallel(task, find_unused_parameters=True)
        self._stop_wanted = False
        self._saved_at = self._recorded_at = time.monotonic()

    def fit(self) -> ModuleRecord:
        """Train to the end, and leave the task with the weights of the epoch that is kept."""
        record, epochs = self.state.record, self.task.settings.epochs
        batches = read_ahead(self._load, range(record.step, self.steps), _BATCHES_AHEAD)
        with closing(batches):
            while len(record.epochs) < epochs:
                if record.step // record.steps_per_epoch <= len(record.epochs):
                    self._step(next(batches))
                elif not self._end_epoch():
                    break
        if self.state.kept:
            self.task.load_state_dict(self.state.kept, strict=False)
        return record

    def _load(self, step: int) -> Any:
        per_epoch = self.state.record.steps_per_epoch
        epoch, number = divmod(step, per_epoch)
        # The last batch is filled up from the first.
        order = self.task.job.random(epoch).permutation(self.task.items)
        batch = np.resize(order, (per_epoch, self.batch_size))[number]
        return self.task.load(batch[self.group.rank :: self.group.size].tolist(), epoch)

    def _step(self, batch: Any) -> None:
        state, record = self.state, self.state.record
        for parameters, rate in zip(state.optimiser.param_groups, self._rates, strict=True):
            parameters["lr"] = rate * rate_factor(record.step, self.steps)
        total = torch.zeros((), device=self.group.device)
        for part, following in itertools.pairwise([*self.task.parts(batch), None]):
            # Gradients cross the network once, with the last part.
            waits = following is not None and self.group.size > 1
            with self._network.no_sync() if waits else nullcontext():
                loss = self._network(part) / self.batch_size
                state.scaler.scale(loss * self.group.size).backward()  # DDP takes the mean
            total += loss.detach()
        self._report_progress()
        batch_loss, stop_votes = self.group.total(torch.tensor([total.item(), self._stop_wanted]))
        if not batch_loss.isfinite():
            raise TsorError(
                f"Module {self.task.job.module} diverged: its loss is no longer a number. Start "
                "again with a lower learning rate."
            )
        state.scaler.unscale_(state.optimiser)
        torch.nn.utils.clip_grad_norm_(self.task.parameters(), 1.0)
        state.scaler.step(state.optimiser)
        state.scaler.update()
        state.optimiser.zero_grad()
        record.step += 1
        self.task.after_step(record.step / self.steps)
        self._note_loss(batch_loss.item())
        self._save(now=bool(stop_votes))
        if stop_votes:
            raise CancelledError("Stopped.")

    def _note_loss(self, loss: float) -> None:
        recent, record = self.state.recent_losses, self.state.record
        recent.append(loss)
        if len(recent) >= min(self.steps / _CURVE_POINTS, 50):
            record.losses.append((record.step / record.steps_per_epoch, sum(recent) / len(recent)))
            recent.clear()

    def _end_epoch(self) -> bool:
        """Validate, keep the weights if they are the best, and return whether to go on."""
        state, record = self.state, self.state.record
        with torch.no_grad():
            outcome = self.task.eval().validate(self._report_progress)
        self.task.train()
        record.epochs.append(outcome.figures)
        record.confusion = outcome.confusion
        name = f"Module {self.task.job.module}, epoch {len(record.epochs)}"
        figures = (
            f"{key} {value:.3f}" for key, value in outcome.figures.items() if value is not None
        )
        self._report(Notice(f"{name}: {', '.join(figures)}"))
        if self.group.announce(outcome.collapsed):
            message = f"{name}: the encoder has collapsed, and gives all patches one embedding."
            if not state.kept:
                raise TsorError(f"{message} Start again with a lower learning rate.")
            self._report(Notice(f"{message} Epoch {record.kept_epoch} is kept."))
            return False
        if state.kept_score is None or outcome.score >= state.kept_score:
            state.kept_score, record.kept_epoch = outcome.score, len(record.epochs)
            weights = self.task.state_dict().items()
            state.kept = {k: v.to("cpu", copy=True) for k, v in weights if "teacher" not in k}
        self._save(now=True)
        return True

    def _report_progress(self) -> None:
        record, task = self.state.record, self.task
        epoch = f"epoch {len(record.epochs) + 1} of {task.settings.epochs}"
        self._report(Progress(f"Module {task.job.module}: {epoch}", record.step, self.steps))

    def _report(self, event: Event) -> None:
        """Tell the listener. A stop waits for the step's end, where every process can be saved."""
        try:
            self._listener(event)
        except CancelledError:
            self._stop_wanted = True

    def _save(self, *, now: bool) -> None:
        if not self.group.leads:
            return
        if now or time.monotonic() - self._saved_at > CHECKPOINT_EVERY_S:
            self.state.save(self.folder)
            self._saved_at = time.monotonic()
        if now or time.monotonic() - self._recorded_at > _RECORD_EVERY_S:
            self.state.record.save(self.folder)
            self._recorded_at = time.monotonic()
