"""What a job tells its front while it runs."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`done` of `total` steps of a stage. A total of 0 means that its length is unknown."""

    stage: str
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Notice:
    """Something the user should read, such as a slide that was left out."""

    text: str


Event = Progress | Notice
Listener = Callable[[Event], None]
"""Receives a job's events. It stops the job by raising `CancelledError`."""


def ignore(event: Event) -> None:
    """The listener for callers that want no progress."""


def steady(listener: Listener, progress: Progress) -> Listener:
    """For one step of a longer job: shows the job's progress, and can still be cancelled."""
    return lambda _: listener(progress)
