"""Reading in threads, ahead of whoever needs the result."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Read = TypeVar("_Read")
THREADS = min(8, os.cpu_count() or 1)


def read_ahead(
    read: Callable[[_Item], _Read], items: Iterable[_Item], ahead: int = 2 * THREADS
) -> Generator[_Read]:
    """Yield `read(item)` for each item, with no more than `ahead` results waiting in memory."""
    pool = ThreadPoolExecutor(min(THREADS, ahead))
    pending: deque[Future[_Read]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(read, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead_batches(
    read: Callable[[Sequence[_Item]], _Read], items: Sequence[_Item], size: int
) -> Generator[_Read]:
    """Yield `read(batch)` for each batch of `size` items, reading a few ahead."""
    return read_ahead(read, (items[at : at + size] for at in range(0, len(items), size)), 3)
