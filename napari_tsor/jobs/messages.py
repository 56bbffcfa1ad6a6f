"""What a window and its worker process say to each other, over pipes that only they hold."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from napari_tsor.progress import Event


@dataclass(frozen=True)
class StartJob:
    job: int
    target: str
    """`module:function`, named so that the window need not import it."""
    arguments: tuple[object, ...]


@dataclass(frozen=True)
class Cancel:
    job: int


@dataclass(frozen=True)
class Finished:
    value: Any


@dataclass(frozen=True)
class Failed:
    message: str


Reply = Event | Finished | Failed


def send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def receive(pipe: IO[bytes]) -> Iterator[Any]:
    """Messages, until the other process ends."""
    try:
        while True:
            yield pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):  # the latter if it died in mid-message
        return
