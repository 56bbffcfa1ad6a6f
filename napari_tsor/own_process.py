"""Process-wide settings, which the product makes only in processes of its own."""

import logging
import os

NO_SPINNING = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "0"}
"""Makes PyTorch's idle threads sleep. Spinning slows it many times beside a busy process."""


def prepare_process() -> None:
    """Set up the `tsor` command, a worker or a detached run. Call it before PyTorch is imported."""
    for name, value in NO_SPINNING.items():
        os.environ.setdefault(name, value)
    # Our own message names a file's fault; with no handler, this log would print a second one.
    logging.getLogger("tifffile").addHandler(logging.NullHandler())
