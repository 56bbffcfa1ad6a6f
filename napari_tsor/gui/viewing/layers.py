"""Slides and heatmaps as napari layers. The world's unit is the micron."""

from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from napari.utils import Colormap

from napari_tsor.prostate.findings.attention import AttentionMap
from napari_tsor.prostate.outputs.heatmap_picture import heatmap_colours
from napari_tsor.slides.display.arrays import SlideArray, level_arrays
from napari_tsor.slides.display.channels import channel_colours, channel_names
from napari_tsor.slides.display.slide_view import SlideView
from napari_tsor.slides.source import PixelSize
from napari_tsor.slides.stain import Colour

LayerData = tuple[Any, dict[str, Any], str]

_PATH, _PIXEL_SIZE, _IS_HEATMAP = "tsor_path", "tsor_pixel_size", "tsor_heatmap"
_SET_ASIDE = "tsor_set_aside"
_CHANNELS_SHOWN = 7  # more would add up to white; the rest wait, switched off


def slide_layer_data(view: SlideView) -> list[LayerData]:
    """Return one layer for a colour slide, and one for each channel of any other."""
    slide = view.slide
    unmarked = slide.is_synthetic and "synthetic" not in slide.name.lower()
    name = f"{slide.name} (synthetic)" if unmarked else slide.name

    def layer(channel: int, **options: Any) -> LayerData:
        common = {
            "multiscale": True,
            "cache": False,  # tiles have a cache of their own, with one budget
            "interpolation2d": "linear",
            "metadata": {_PATH: slide.path.absolute(), _PIXEL_SIZE: slide.pixel_size},
            **(_in_microns(slide.pixel_size) if slide.pixel_size else {}),
        }
        return level_arrays(view, channel), common | options, "image"

    # Without contrast limits, napari would read whole levels to guess them.
    if slide.source.is_rgb:
        return [layer(0, name=name, rgb=True, contrast_limits=(0, 255))]
    names, colours = channel_names(slide.source), channel_colours(slide.source)
    return [
        layer(
            channel,
            name=f"{names[channel]} – {name}" if len(names) > 1 else name,
            rgb=False,
            colormap=_glow(colours[channel]),
            contrast_limits=view.contrast(channel),
            blending="additive",
            visible=channel < _CHANNELS_SHOWN,
        )
        for channel in range(len(names))
    ]


def _glow(colour: Colour) -> Colormap:
    """Return a colormap from black to this colour."""
    name = "#{:02x}{:02x}{:02x}".format(*colour)
    return Colormap(["black", name], name=name)


def slide_view(layer: Layer) -> SlideView | None:
    """Return the `SlideView` that supplies a layer's pixels, or None for any other layer.

    A copy of a layer that this plugin's reader made has one too.
    """
    if not (isinstance(layer, Image) and layer.multiscale):
        return None
    finest = layer.data[0]
    if isinstance(finest, SlideArray) and finest.window:
        return finest.window[0]
    return None


def _in_microns(size: PixelSize) -> dict[str, Any]:
    # napari's coordinates mean pixel centres; half a pixel puts every layer's corner at zero.
    return {"scale": (size.y, size.x), "translate": (size.y / 2, size.x / 2), "units": ("um", "um")}


def set_pixel_size(layer: Layer, size: PixelSize) -> None:
    """Scale a layer so that the world's unit is the micron."""
    for name, value in _in_microns(size).items():
        setattr(layer, name, value)


def slide_path(layer: Layer) -> Path | None:
    """Return the file behind an image layer, whichever reader opened it."""
    if not isinstance(layer, Image) or _IS_HEATMAP in layer.metadata:
        return None
    path = layer.metadata.get(_PATH) or layer.source.path
    return Path(path) if path else None


def is_slide(layer: Layer) -> bool:
    """Return whether this plugin's reader made the layer."""
    return _PATH in layer.metadata


def same_slide(layer: Layer, other: Layer) -> bool:
    """Return whether two layers are the same one, or channels that were opened together."""
    # napari hands a plugin a new proxy each time, so layers are equal and never identical.
    view = slide_view(layer)
    return layer == other or (view is not None and not layer.rgb and view is slide_view(other))


def hide_other_slides(viewer: Any, slide: Layer) -> bool:
    """Show this slide alone, and return whether any other slide is open.

    A slide comes back with the channels that it had switched on.
    """
    others = [one for one in viewer.layers if is_slide(one) and not same_slide(one, slide)]
    for layer in others:
        if layer.visible:
            layer.visible, layer.metadata[_SET_ASIDE] = False, True
    own = [layer for layer in viewer.layers if same_slide(layer, slide)]
    for layer in own:
        if layer.metadata.pop(_SET_ASIDE, False) or len(own) == 1:
            layer.visible = True
    return bool(others)


def stated_pixel_size(layer: Layer) -> PixelSize | None:
    """Return the pixel size that the layer's file states."""
    return layer.metadata.get(_PIXEL_SIZE)


def known_pixel_size(layer: Layer) -> PixelSize | None:
    """Return the pixel size that the file states, or else the one that the user entered."""
    if str(layer.units[-1]) != "micrometer":
        return None
    return stated_pixel_size(layer) or PixelSize(layer.scale[-1], layer.scale[-2])


def heatmap_layer(attention: AttentionMap, name: str, opacity: float) -> Image:
    """Return a layer that shows a slide's attention."""
    values, mpp = attention.render()
    return Image(
        values,
        name=name,
        colormap=Colormap(heatmap_colours() / 255, name="attention", nan_color=(0, 0, 0, 0)),
        contrast_limits=(0, attention.colour_limit),
        opacity=opacity,
        blending="translucent_no_depth",
        metadata={_IS_HEATMAP: True},
        **_in_microns(PixelSize(mpp, mpp)),
    )


def microns_to_world(slide: Layer, size: PixelSize) -> Any:
    """Return the 3x3 matrix from (y, x) in microns on a slide to the world.

    It is the identity until the user moves, turns or rescales the slide's layer.
    """
    origin, down, across = (
        np.array(slide.data_to_world((y / size.y - 0.5, x / size.x - 0.5))[-2:])
        for y, x in ((0, 0), (1000, 0), (0, 1000))
    )
    matrix = np.eye(3)
    matrix[:2] = np.column_stack([(down - origin) / 1000, (across - origin) / 1000, origin])
    return matrix
