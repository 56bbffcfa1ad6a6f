"""What is kept only to save time: how much disk it takes, and clearing it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_tsor.errors import TsorError
from napari_tsor.storage import DRAFT_NAME, cache_dir, data_dir

_HASH, _SHORT_HASH = "[0-9a-f]{32}", "[0-9a-f]{16}"
# Each cache's content, and the paths of its files. Anything else in its folder is the user's.
_KINDS = {
    "patches": (
        "pictures of your tissue, cut for training",
        rf"{_HASH}-[0-9a-f]{{12}}\.zarr\.zip",
    ),
    "embeddings": (
        "what the encoder made of each training slide",
        rf"{_SHORT_HASH}/{_HASH}-[\d.]+-[\d.]+-\d+\.safetensors",
    ),
    "sections": (
        "small pictures of your slides, to find sections of one core",
        rf"{_HASH}-\d+\.npy",
    ),
    "sicap": ("SICAPv2's patches, joined into slides", rf"{_SHORT_HASH}/\w+\.tiff"),
    "worklist": (
        "the worklist's results, which it would grade again; not your reviews",
        r"results-\d+\.sqlite(-journal)?",
    ),
    "networks": (
        "models, prepared for this computer",
        rf"{_HASH}/(network\.xml|network\.bin|sha256|\.network-files\.json)",
    ),
    "checksums": ("a note on each slide, to see quickly whether it has changed", _HASH),
}
DEMO = "demo"
_DEMO_FILES = (
    r"(training-)?slides/synthetic-(isup\d(-seed\d+)?\.tiff|labels\.csv)"
    r"|model/(card\.json|(encoder|head)\.safetensors|\.model-files\.json)|module3/record\.json"
    r"|(run|status)\.json|(split|left-out|simulated-crc-cohort)\.csv"
)


@dataclass(frozen=True)
class Cache:
    """One folder of files that are kept only to save time."""

    name: str
    content: str
    folder: Path
    pattern: str
    """Matches the path, within the folder, of each file that the product writes there."""

    def files(self) -> Iterator[Path]:
        """Yield the files that the product wrote, with the drafts that a kill left behind."""
        own = re.compile(rf"{self.pattern}|(.*/)?{DRAFT_NAME}(/.*)?")
        for parent, _, names in os.walk(self.folder):
            for file in (Path(parent, name) for name in names):
                if own.fullmatch(file.relative_to(self.folder).as_posix()):
                    yield file

    def size(self) -> int:
        """Return the bytes that the cache's files take."""
        total = 0
        for file in self.files():
            with suppress(OSError):  # a running job has just replaced it
                total += file.stat().st_size
        return total

    def clear(self) -> None:
        """Delete the cache's files, and the subfolders that this empties."""
        for file in list(self.files()):
            file.unlink(missing_ok=True)
            # The cache's own folder stays, since it may be a link to a larger disk.
            for parent in file.relative_to(self.folder).parents[:-1]:
                with suppress(OSError):
                    (self.folder / parent).rmdir()


def list_caches() -> list[Cache]:
    """List the caches, whether or not they hold anything.

    Returns
    -------
    list of Cache
        Each has a `name`, a `folder`, its `content` in words, and a `size()` in bytes.
    """
    caches = [
        Cache(name, content, cache_dir() / name, pattern)
        for name, (content, pattern) in _KINDS.items()
    ]
    return [*caches, Cache(DEMO, "the demo's model and slides", data_dir() / DEMO, _DEMO_FILES)]


def clear_caches(names: Sequence[str] = ()) -> int:
    """Delete the files that napari-tsor wrote to its caches.

    Parameters
    ----------
    names : sequence of str, optional
        The caches to clear. By default, all but the demo.

    Returns
    -------
    int
        The number of bytes that were freed.
    """
    known = {cache.name: cache for cache in list_caches()}
    if unknown := [name for name in names if name not in known]:
        raise TsorError(f"There is no cache named '{unknown[0]}'. Choose from: {', '.join(known)}.")
    freed = 0
    for name in names or _KINDS:
        freed += known[name].size()
        known[name].clear()
    return freed


def readable_size(size: float) -> str:
    """Format a number of bytes as MB or GB."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
