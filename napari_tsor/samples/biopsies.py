"""The sample slides that the demo and File > Open Sample show: one of each grade."""

from pathlib import Path

from napari_tsor.samples.phantom import make_phantom, write_phantom
from napari_tsor.storage import data_dir

FEATURED_GRADE = 3
SAMPLE_SEED = 5
"""The demo model trains on other seeds, so these slides are new to it."""


def sample_slide(isup: int = FEATURED_GRADE) -> Path:
    """Return the file of the sample slide of this grade, generating it on first use."""
    path = data_dir() / "demo" / "slides" / f"synthetic-isup{isup}.tiff"
    if not path.is_file():
        write_phantom(make_phantom(isup, SAMPLE_SEED, mpp=0.97, cores=2), path)
    return path
