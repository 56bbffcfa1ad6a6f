"""The facts about a slide that `tsor info` prints."""

import os
from dataclasses import dataclass

from napari_tsor.slides.display.channels import channel_names
from napari_tsor.slides.identity import fingerprint
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import Level


@dataclass(frozen=True)
class SlideInfo:
    """`mpp` is None unless the file states a believable one; `stated_mpp` is what it states."""

    path: str
    format: str
    width: int
    height: int
    mpp: float | None
    stated_mpp: float | None
    channels: int
    synthetic: bool
    fingerprint: str
    levels: tuple[Level, ...]
    channel_names: tuple[str, ...] = ()
    """Empty for a colour image."""
    objective: float | None = None
    has_colour_profile: bool = False


def slide_info(path: str | os.PathLike[str]) -> SlideInfo:
    """Describe a slide. Nothing of its label, or of a scanner's free text, is included."""
    with Slide(path) as slide:
        stated = slide.source.stated_pixel_size
        return SlideInfo(
            path=str(slide.path),
            format=slide.source.format,
            width=slide.width,
            height=slide.height,
            mpp=slide.pixel_size.x if slide.pixel_size else None,
            stated_mpp=stated.x if stated else None,
            channels=slide.source.channels,
            synthetic=slide.is_synthetic,
            fingerprint=fingerprint(slide.path),
            levels=slide.levels,
            channel_names=channel_names(slide.source),
            objective=slide.source.objective,
            has_colour_profile=bool(slide.source.colour_profile),
        )
