"""The napari reader and the sample. napari imports this module only when it needs them."""

from collections.abc import Callable, Sequence
from pathlib import Path

import napari

from napari_tsor.errors import SlideError
from napari_tsor.gui.layers import LayerData, show_scale_bar, slide_layer_data
from napari_tsor.samples.biopsies import sample_slide
from napari_tsor.slides.slide import Slide

Paths = str | Sequence[str]


def get_reader(path: Paths) -> Callable[[Paths], list[LayerData]] | None:
    return read_slides if all(map(_is_for_us, _as_list(path))) else None


def read_slides(path: Paths) -> list[LayerData]:
    layers = [slide_layer_data(Slide(file)) for file in _as_list(path)]
    if (viewer := napari.current_viewer()) is not None:
        show_scale_bar(viewer)
    return layers


def sample_biopsy() -> list[LayerData]:
    return read_slides(str(sample_slide()))


def _as_list(path: Paths) -> list[Path]:
    return [Path(path)] if isinstance(path, str | Path) else [Path(file) for file in path]


def _is_for_us(path: Path) -> bool:
    """Colour slides. Other TIFFs, such as plain pictures and stacks, stay with napari's reader."""
    try:
        with Slide(path) as slide:
            source = slide.source
            is_slide = source.is_tiled or slide.pixel_size is not None
            return source.is_rgb and source.channels <= 4 and is_slide
    except SlideError:
        # Reading it then fails with the cause, where declining would only say "no reader".
        return path.is_file() and path.suffix.lower() not in (".dcm", ".czi")
