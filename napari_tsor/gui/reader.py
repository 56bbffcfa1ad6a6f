"""The napari reader and the sample. napari imports this module only when it needs them."""

from collections.abc import Callable, Sequence
from pathlib import Path

import napari
from npe2 import PluginManager

from napari_tsor.errors import SlideError
from napari_tsor.gui.viewing.layers import LayerData, slide_layer_data
from napari_tsor.slides.display.slide_view import SlideView
from napari_tsor.slides.foreign import is_foreign
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import UnsuitedError

Paths = str | Sequence[str]

_LARGE_PIXELS = 64_000_000


def get_reader(path: Paths) -> Callable[[Paths], list[LayerData]] | None:
    """Return the function that reads these files, or None to leave them to other readers."""
    return read_slides if all(map(is_for_us, _as_list(path))) else None


def read_slides(path: Paths) -> list[LayerData]:
    """Return the layers of each slide, and prepare the current viewer to show them."""
    views = [SlideView(file) for file in _as_list(path)]
    if (viewer := napari.current_viewer()) is not None:
        from napari_tsor.gui.viewing.opening import prepare_viewer  # needs Qt

        for view in views:
            prepare_viewer(viewer, view)
    return [layer for view in views for layer in slide_layer_data(view)]


def sample_biopsy() -> list[LayerData]:
    """Return the layer of the synthetic biopsy in napari's File > Open Sample menu."""
    from napari_tsor.samples.biopsies import sample_slide

    return read_slides(str(sample_slide()))


def _as_list(path: Paths) -> list[Path]:
    return [Path(path)] if isinstance(path, str | Path) else [Path(file) for file in path]


def has_own_plugin(path: Path) -> bool:
    """Return whether another plugin offers to read a format that this one cannot."""
    if not is_foreign(path):
        return False
    readers = PluginManager.instance().iter_compatible_readers([str(path)])
    return any(reader.plugin_name not in ("napari", "napari-tsor") for reader in readers)


def is_for_us(path: Path) -> bool:
    """Return whether a file is a slide or a field of tissue, which this plugin reads.

    Other pictures, and stacks, are left to napari's reader.
    """
    if has_own_plugin(path):
        return False
    try:
        with Slide(path) as slide:
            source = slide.source
    except UnsuitedError:
        return False
    except SlideError:
        # Reading it then fails with the cause, where declining would only say "no reader".
        return path.exists()
    if source.is_stack:
        return len(source.levels) > 1
    is_large = slide.width * slide.height > _LARGE_PIXELS
    return source.is_tiled or is_large or slide.pixel_size is not None or len(source.stains) > 1
