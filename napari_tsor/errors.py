"""Errors whose message is written for the user, and shown by every front as it is."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager


class TsorError(Exception):
    """Base of every error that names its cause in plain words."""


class SlideError(TsorError):
    """A slide file cannot be read."""


class TableError(TsorError):
    """A table cannot be read, or is ambiguous."""


class ModelError(TsorError):
    """A model folder or an encoder cannot be loaded."""


class RefusedError(TsorError):
    """The slide can be read, but a grade for it could not be trusted."""


class CancelledError(TsorError):
    """Raised by a progress listener to stop the job that reported."""


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def describe(error: BaseException, *, as_option: bool = False) -> str | None:
    """Return an error's cause in plain words, or None if it is a fault in this program."""
    from pydantic import ValidationError

    if isinstance(error, TsorError):
        return str(error)
    if isinstance(error, OSError) and is_disk_full(error):
        return (
            f"The disk is full, so {error.filename or 'a file'} was not written. Free some space "
            "(`tsor cache` shows what can go) and try again; earlier work is kept."
        )
    if isinstance(error, OSError):
        where = f" ({error.filename})" if error.filename else ""
        return f"{error.strerror or error}{where}."
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"])) or "settings"
        name = f"--{name.partition('.')[0].replace('_', '-')}" if as_option else name
        return f"{name}: {first['msg'].removeprefix('Value error, ')}."
    return None


def slide_fault(error: Exception) -> str:
    """Return the reason for which an error fails one slide, so that the job can go on.

    An error that would stop every other slide too is raised again.
    """
    if isinstance(error, CancelledError | ModelError):
        raise error
    if isinstance(error, OSError) and is_disk_full(error):
        raise error
    if isinstance(error, TsorError | OSError):
        return describe(error) or ""
    if isinstance(error, MemoryError):
        return "The computer ran out of memory on this slide."
    logging.getLogger("napari_tsor").info("Unforeseen error", exc_info=error)
    return f"Something unforeseen went wrong with this slide ({type(error).__name__}: {error})."


@contextmanager
def passing_over_slide_faults() -> Iterator[None]:
    """Skip the rest of the block if one slide goes wrong in a step that can do without it."""
    try:
        yield
    except Exception as error:
        slide_fault(error)
