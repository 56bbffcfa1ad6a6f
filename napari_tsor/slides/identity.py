"""Telling slides apart by their content."""

import hashlib
import os
from pathlib import Path

_SAMPLE_BYTES = 1 << 14
_SAMPLES = 64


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
    """Every file's name and size, and the content of a spread of them."""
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
