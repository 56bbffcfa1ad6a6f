"""Settings that keep PyTorch's idle threads from holding on to their cores."""

import os

NO_SPINNING = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "0"}


def stop_spinning() -> None:
    """Make PyTorch's idle threads sleep, unless the user's environment says otherwise.

    By default they spin for milliseconds, which makes PyTorch many times slower beside any other
    busy process. Call this before PyTorch is imported, and only in the product's own processes.
    """
    for name, value in NO_SPINNING.items():
        os.environ.setdefault(name, value)
