"""Telling slides apart, and noticing when one has changed.

A slide's `fingerprint` says which slide it is. Reviews and models store it, so the way in which it
is computed must never change. Its `checksum` says whether anything in it differs, and decides
whether a result or a cached picture can be used again.
"""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import xxhash

from napari_tsor.slides.files import parts_of
from napari_tsor.storage import cache_dir

_SAMPLE_BYTES = 1 << 14
_SAMPLES = 64
_LARGEST_READ_WHOLE = 256 << 20  # bytes; reading more would take longer than grading again
_CHECKSUM_LENGTH = 32


def stamp(path: Path) -> str:
    """Return a digest of the sizes and dates of a slide's files, without reading their pixels."""
    return _stamp([part.stat() for part in parts_of(path) or [path]])


def _stamp(states: Sequence[os.stat_result]) -> str:
    facts = [(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states]
    return xxhash.xxh3_128_hexdigest(repr(facts).encode())


def checksum(path: Path) -> str:
    """Return a digest that changes whenever any byte of any of the slide's files does.

    A small slide is read whole, once, so a copy of it has the same checksum. For a large one the
    files' dates stand in for their bytes, so a copy counts as changed.
    """
    parts = parts_of(path) or [path]
    states = [part.stat() for part in parts]
    name = xxhash.xxh3_128_hexdigest(os.fsencode(path.absolute()) + _stamp(states).encode())
    note = cache_dir() / "checksums" / name
    with suppress(OSError, ValueError):
        known = note.read_text("ascii")
        if len(known) == _CHECKSUM_LENGTH:
            return known
    digest = xxhash.xxh3_128(fingerprint(path).encode())
    if sum(state.st_size for state in states) > _LARGEST_READ_WHOLE:
        digest.update(_stamp(states).encode())
    else:
        for part in parts:
            with part.open("rb") as handle:
                while block := handle.read(1 << 20):
                    digest.update(block)
    with suppress(OSError):  # a full or read-only cache costs only time
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(digest.hexdigest(), "ascii")
    return digest.hexdigest()


def fingerprint(path: Path) -> str:
    """Identify a slide by its content, whatever its name or folder.

    About 1 MB is hashed, spread evenly over the file, so a 5 GB slide costs no more than a
    small one.
    """
    if path.is_dir():
        return _folder_fingerprint(path)
    digest = hashlib.sha256()
    # A MIRAX file is only a preview; the pixels lie in the folder of the same name.
    parts = sorted(path.with_suffix("").glob("*.dat")) if path.suffix.lower() == ".mrxs" else []
    for part in [path, *parts]:
        size = part.stat().st_size
        digest.update(str(size).encode())
        step = max(_SAMPLE_BYTES, (size - _SAMPLE_BYTES) // (_SAMPLES - 1))
        with part.open("rb") as handle:
            samples = []
            for offset in range(0, size, step):
                handle.seek(offset)
                samples.append(handle.read(_SAMPLE_BYTES))
            # Equal samples mean uncompressed blank glass, in which they could miss the tissue.
            if len(set(samples)) < len(samples):
                handle.seek(0)
                samples = [hashlib.file_digest(handle, "sha256").digest()]
        digest.update(b"".join(samples))
    return digest.hexdigest()[:32]


def _folder_fingerprint(folder: Path) -> str:
    """Return a digest of every file's name and size, and of the content of a spread of them."""
    # Not the list in `files`, which may grow: a fingerprint must never change.
    litter = (".DS_Store", "Thumbs.db", "desktop.ini", "._")
    files = sorted(
        (file.relative_to(folder).as_posix(), file.stat().st_size)
        for parent, _, names in os.walk(folder)
        for file in (Path(parent, name) for name in names if not name.startswith(litter))
    )
    # Uncompressed chunks are all of one size, and a spread of them could miss the tissue.
    sizes_tell = len({size for _, size in files}) >= _SAMPLES
    step = len(files) // _SAMPLES if sizes_tell else 1
    samples = [
        fingerprint(folder / name)
        for index, (name, _) in enumerate(files)
        if index % step == 0 or name.endswith(("zarr.json", ".zattrs"))
    ]
    return hashlib.sha256(repr((files, samples)).encode()).hexdigest()[:32]
