"""Carrying out a module's job, as the leader of a group or as one of its followers."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

from napari_tsor.errors import TsorError
from napari_tsor.progress import Listener, ignore
from napari_tsor.prostate.model_card import ENCODER_FILE, HEAD_FILE
from napari_tsor.prostate.training.engine.bag_tasks import Module1Task, Module3Task
from napari_tsor.prostate.training.engine.checkpoint import save_tensors
from napari_tsor.prostate.training.engine.ddp import TrainingGroup, join_group
from napari_tsor.prostate.training.engine.job import ModuleJob
from napari_tsor.prostate.training.engine.pretraining_task import Module2Task
from napari_tsor.prostate.training.engine.task import Task
from napari_tsor.prostate.training.engine.trainer import Trainer
from napari_tsor.prostate.training.module_record import (
    JOB_FILE,
    ModuleRecord,
    module_folder,
    read_record,
)
from napari_tsor.storage import read_versioned, write_file

_TASKS: dict[int, Callable[[ModuleJob, TrainingGroup], Task]] = {
    1: Module1Task,
    2: Module2Task,
    3: Module3Task,
}


def new_task(job: ModuleJob, group: TrainingGroup) -> Task:
    """Build the job's task on the group's device, with first weights that follow from the seed."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(job.seed)
        return _TASKS[job.module](job, group).to(group.device)


def lead(
    job: ModuleJob, record: ModuleRecord, folder: Path, group: TrainingGroup, listener: Listener
) -> ModuleRecord:
    """Train with the group, and write the encoder and the heads into the module's folder."""
    record.save(folder)
    if group.size > 1:
        write_file(folder / JOB_FILE, job.model_dump_json().encode())
    group.announce(job.module)
    try:
        task = new_task(job, group)
        record = Trainer(task, record, folder, listener).fit()
    except torch.OutOfMemoryError as error:
        raise TsorError(
            "The GPU ran out of memory. Close other programs that use it, and resume the run."
        ) from error
    heads = {k: v for k, v in task.state_dict().items() if k.startswith(("head.", "patterns."))}
    if heads:
        save_tensors(folder / HEAD_FILE, heads)
    record.save(folder)
    # Last, since its presence says that the training is done.
    save_tensors(folder / ENCODER_FILE, task.encoder.encoder.backbone.state_dict())
    (folder / JOB_FILE).unlink(missing_ok=True)
    return record


def follow(run: Path, device: str) -> None:
    """Help with each module that the leader announces, until it announces none."""
    with join_group(device, 1, run) as group:
        while module := group.announce():
            folder = module_folder(run, module)
            job = read_versioned(folder / JOB_FILE, ModuleJob, TsorError)
            record = read_record(folder)
            assert record
            Trainer(new_task(job, group), record, folder, ignore).fit()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        try:
            follow(Path(sys.argv[1]), sys.argv[2])
        except TsorError as error:
            sys.exit(str(error))
