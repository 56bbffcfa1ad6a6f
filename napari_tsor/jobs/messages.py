"""What a window and its worker process say to each other, over pipes that only they hold."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from napari_tsor.progress import Event


@dataclass(frozen=True)
class StartJob:
    """A request to run a job, which is known by its number from then on."""

    job: int
    target: str
    """The function to run, named as `module:function` so that the window need not import it."""
    arguments: tuple[object, ...]


@dataclass(frozen=True)
class Cancel:
    job: int


@dataclass(frozen=True)
class Finished:
    """A job's last reply, with the value that it returned."""

    value: Any


@dataclass(frozen=True)
class Failed:
    """A job's last reply, with the error to show."""

    message: str


Reply = Event | Finished | Failed


def send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def receive(pipe: IO[bytes]) -> Iterator[Any]:
    """Yield messages until the other process ends."""
    try:
        while True:
            yield pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):  # the latter if it died in mid-message
        return
