"""Starting and joining the processes that train together through DDP."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed

from napari_tsor.errors import TsorError
from napari_tsor.own_process import NO_SPINNING

_MEETING_PLACE = "TSOR_MEETING_PLACE"
_TIME_TO_MEET = timedelta(minutes=10)
# The others wait while the leader cuts a whole cohort's patches. A death is noticed at once.
_PATIENCE = timedelta(days=3)


@dataclass(frozen=True)
class TrainingGroup:
    """This process's place among those that train together. One process alone is a group too."""

    device: torch.device
    rank: int = 0
    size: int = 1
    channel: Any = None
    """The torch process group that carries everything except gradients."""

    @property
    def leads(self) -> bool:
        """Whether this is the leader, which alone plans, reports and writes."""
        return self.rank == 0

    def total(self, values: Tensor) -> Tensor:
        """Return the sum of a CPU tensor over all processes."""
        if self.size > 1:
            distributed.all_reduce(values, group=self.channel)
        return values

    def announce(self, number: int = 0) -> int:
        """Return the leader's number in every process."""
        return int(self.total(torch.tensor(int(number) if self.leads else 0)))


def is_follower() -> bool:
    """Return whether torchrun, or a leader, started this process as a helper."""
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and int(os.environ.get("RANK", 0)) > 0


@contextmanager
def join_group(device: str, processes: int, run: Path) -> Iterator[TrainingGroup]:
    """Join the group that this process was started in, or else start one of `processes`."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    if max(size, processes) == 1:
        yield TrainingGroup(torch.device(device))
        return
    rank, local = (int(os.environ.get(name, 0)) for name in ("RANK", "LOCAL_RANK"))
    on_gpus = device.startswith("cuda")
    if device == "mps" or (on_gpus and max(local + 1, processes) > torch.cuda.device_count()):
        raise TsorError("Each training process needs a CUDA GPU of its own, or else the CPU.")
    with ExitStack() as stack:
        place = os.environ.get(_MEETING_PLACE, "env://")
        if size == 1:
            size, place = processes, _start_followers(processes, run, device, stack)
        if on_gpus:
            device = f"cuda:{local}"
            torch.cuda.set_device(device)
        # Under torchrun, which notices a failed start itself, the leader reads the cohort first.
        wait = _PATIENCE if place == "env://" else _TIME_TO_MEET
        backend = "nccl" if on_gpus and distributed.is_nccl_available() else "gloo"
        distributed.init_process_group(backend, place, wait, world_size=size, rank=rank)
        stack.callback(distributed.destroy_process_group)
        channel = distributed.new_group(backend="gloo", timeout=_PATIENCE)
        yield TrainingGroup(torch.device(device), rank, size, channel)


def _start_followers(size: int, run: Path, device: str, stack: ExitStack) -> str:
    """Start the other processes, and return the address at which the group meets."""
    # No library's launcher serves. torch.multiprocessing and Fabric run the caller's script again
    # in each new process, so one with no main guard would repeat its work. torch's elastic launcher
    # makes the leader a child too, out of reach of the caller's listener and the run's lock.
    folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    place = Path(folder, "to")
    if sys.platform != "win32":  # a group on one computer listens on that computer alone
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // size))
    stack.callback(torch.set_num_threads, threads)
    shared = {_MEETING_PLACE: place.as_uri(), "OMP_NUM_THREADS": str(torch.get_num_threads())}
    command = [sys.executable, "-P", "-m", f"{__package__}.run_module", str(run.absolute()), device]
    for rank in map(str, range(1, size)):
        ranks = {"WORLD_SIZE": str(size), "RANK": rank, "LOCAL_RANK": rank}
        follower = subprocess.Popen(command, env={**NO_SPINNING, **os.environ, **shared, **ranks})
        stack.enter_context(follower)
        stack.callback(follower.kill)
    return place.as_uri()
