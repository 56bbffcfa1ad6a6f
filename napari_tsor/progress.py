"""What a job tells its front while it runs."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """An event that says how far a job has come.

    Attributes
    ----------
    stage : str
        What the job is doing, in words for the user.
    done : int
        The number of steps of this stage that are done.
    total : int
        The number of steps in this stage, or 0 if that is unknown.
    """

    stage: str
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Notice:
    """An event with something that the user should read, such as a slide that was left out.

    Attributes
    ----------
    text : str
        The message.
    """

    text: str


Event = Progress | Notice
Listener = Callable[[Event], None]
"""Receives a job's events. It stops the job by raising `CancelledError`."""


def ignore(event: Event) -> None:
    """Do nothing. This is the listener for callers that want no progress."""


def steady(listener: Listener, progress: Progress) -> Listener:
    """Return a listener for one step of a longer job.

    It reports the job's `progress` in place of the step's own events, so the step can still be
    cancelled.
    """
    return lambda _: listener(progress)
