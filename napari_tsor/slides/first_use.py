"""Letting one thread at a time be the first to use a native library.

A library sets itself up on its first call. If that is a C++ static that needs the GIL, two threads
that arrive together can wait for each other for good. Imports on two threads can clash too.
"""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

_LOCK = threading.RLock()
_USED: set[Hashable] = set()


@contextmanager
def first_use(*library: Hashable) -> Iterator[None]:
    """Run the block alone until it has once succeeded for this library, and then with no lock."""
    if library not in _USED:
        with _LOCK:
            if library not in _USED:
                yield
                _USED.add(library)
                return
    yield
