"""Errors whose message is written for the user, and shown by every front as it is."""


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
