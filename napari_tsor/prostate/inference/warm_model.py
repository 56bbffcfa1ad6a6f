"""Keeping a loaded model in memory between the slides and jobs of one process."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Model = TypeVar("Model")


class WarmModel(Generic[Model]):
    """A cache of one model, which threads can share.

    Unlike `functools.lru_cache`, it loads a model only once when threads ask together, and it
    frees the old model first, since a GPU may have no room for both.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loaded: dict[Hashable, Model] = {}

    def get(self, key: Hashable, load: Callable[[], Model]) -> Model:
        """Return the model of the last call if its key was the same, or else load this one."""
        with self._lock:
            if key not in self._loaded:
                self._loaded.clear()
                self._loaded[key] = load()
            return self._loaded[key]

    def release(self) -> None:
        """Drop the model, which frees its memory."""
        with self._lock:
            self._loaded.clear()
