"""The names and colours of a TIFF's channels, wherever its dialect keeps them."""

import json
import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from napari_tsor.slides.source import MAX_CHANNELS, Channel, Pixels, eight_bit

_NAME_KEYS = ("channel.target", "channel_name", "channel", "name")
_PLAIN_NAME = re.compile(r"[^\n=<{|]{1,60}")
_PLANE_NUMBER = re.compile(r"(page|slice|frame|plane|image|time|z|t)[\W_]*\d.*|\d{1,2}", re.I)


def stated_channels(
    file: Any, series: Any, pages: list[int], ome_pixels: ElementTree.Element | None
) -> tuple[Channel, ...]:
    """Return the channels in these pages of a series. Page tags fill in what a dialect omits."""
    count = len(pages) * series.keyframe.samplesperpixel
    stated = []
    if ome_pixels is not None:
        stated = [_ome_channel(one) for one in ome_pixels.iterfind("{*}Channel")]
    elif file.is_qpi:
        stated = [_qpi_channel(page.aspage().description) for page in series.pages]
    elif file.is_imagej:
        stated = _imagej_channels(file.imagej_metadata, len(series.pages), pages)
    elif file.is_shaped:
        stated = _tifffile_channels(file.shaped_metadata[0])
    if len(stated) != count:
        stated = [Channel()] * count
    if count != len(pages):
        return tuple(stated)
    names = page_names(series, pages) or [None] * count
    tints = [_page_tint(series, index) for index in pages]
    if count > 1 and len(set(tints)) == 1:  # one palette, repeated, tells no channel apart
        tints = [None] * count
    return tuple(
        Channel(channel.name or name, channel.colour or tint)
        for channel, name, tint in zip(stated, names, tints, strict=True)
    )


def page_names(series: Any, indices: Sequence[int] | Pixels) -> list[str | None]:
    """Return the channel that each page names in its tags, or nothing if they name none."""
    if len(indices) > MAX_CHANNELS:
        return []
    pages = [_page(series, int(index)) for index in indices]
    if None in pages:
        return []
    choices = [[str(page.tags.valueof("PageName", "")).strip() for page in pages]]
    if len(pages) > 1:  # a single description is about the picture, and may name a patient
        choices.append([_described_name(page.description) for page in pages])
    for names in choices:
        if all(names) and len(set(names)) > len(names) / 2 and not all(map(_is_number, names)):
            return list(names)
    return []


def ramp_colour(palette: Pixels | None) -> tuple[int, int, int] | None:
    """Return the colour that a (3, n) palette rises to from black, or None for any other kind."""
    if palette is None:
        return None
    colours = eight_bit(palette).astype(int)
    rises = not colours[:, 0].any() and (np.diff(colours) >= 0).all()
    if not rises or colours.shape[1] < 256 or np.diff(colours).max() > 16:
        return None
    red, green, blue = colours[:, -1].tolist()
    return red, green, blue


def _is_number(name: str) -> bool:
    """Return whether a name only numbers a plane, as "slice 3" does."""
    return bool(_PLANE_NUMBER.fullmatch(name))


def _page(series: Any, index: int) -> Any:
    """Return a page with all its tags, or None if it lies in another file or is missing."""
    page = series[index]
    if page is None or page.parent is not series.keyframe.parent or page.is_virtual:
        return None
    return page.aspage()


def _page_tint(series: Any, index: int) -> tuple[int, int, int] | None:
    """Return the colour that a page's palette rises to, if it has such a palette."""
    if series.keyframe.colormap is None:
        return None
    page = _page(series, index)
    return None if page is None else ramp_colour(page.colormap)


def _described_name(description: str) -> str:
    """Return the channel name in a page's description, which is plain text or JSON, or else ""."""
    if _PLAIN_NAME.fullmatch(description):
        return description.strip()
    try:
        fields = {key.casefold(): value for key, value in json.loads(description).items()}
    except (ValueError, AttributeError):
        return ""
    return next((fields[key] for key in _NAME_KEYS if isinstance(fields.get(key), str)), "")


def _tifffile_channels(metadata: dict[str, Any]) -> list[Channel]:
    """Return the names that were given as for OME, in a file that was not saved as OME."""
    channels = metadata.get("Channel")
    names = channels.get("Name") if isinstance(channels, dict) else None
    return [Channel(str(name)) for name in names] if isinstance(names, list) else []


def _ome_channel(element: ElementTree.Element) -> Channel:
    rgba = int(element.get("Color", -1))  # the schema's default, white, means none was chosen
    colour = (rgba >> 24 & 255, rgba >> 16 & 255, rgba >> 8 & 255)
    return Channel(element.get("Name") or element.get("Fluor"), None if rgba == -1 else colour)


def _qpi_channel(description: str) -> Channel:
    root = ElementTree.fromstring(description)
    dye = root.findtext("Name")
    marker = root.findtext("Biomarker/Name") or (root.findtext("Biomarker") or "").strip()
    name = f"{marker} ({dye})" if marker and dye and marker != dye else marker or dye
    parts = re.fullmatch(r"\s*(\d+),\s*(\d+),\s*(\d+)\s*", root.findtext("Color") or "")
    return Channel(name, (int(parts[1]), int(parts[2]), int(parts[3])) if parts else None)


def _imagej_channels(metadata: dict[str, Any], page_count: int, pages: list[int]) -> list[Channel]:
    """Return the channels by ImageJ's label for each page and colour table for each channel.

    A single label or table is stored bare, and not in a list.
    """
    labels, tables = (
        value if isinstance(value, list) else [value]
        for value in (metadata.get("Labels", []), metadata.get("LUTs", []))
    )
    names = [None] * len(pages)
    if len(labels) == page_count:
        names = [labels[index] for index in pages]
    elif len(labels) == len(pages):
        names = labels
    if len(tables) != len(pages):
        return [Channel(name) for name in names]
    return [
        Channel(name, tuple(table[:, -1].tolist()))
        for name, table in zip(names, tables, strict=True)
    ]
