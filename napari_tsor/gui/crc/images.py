"""Showing the image that a table names for a patient, in place of the last patient's."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import tifffile
import zarr

from napari_tsor.errors import SlideError
from napari_tsor.gui.reader import get_reader

_COLOURS = ("blue", "green", "red", "magenta", "yellow", "cyan", "gray")
_SAMPLE_SIDE = 1024


class PatientImages:
    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._layers: list[Any] = []
        self._hidden: list[Any] = []
        self._files = ExitStack()

    def clear(self) -> None:
        for layer in self._layers:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
        for layer in self._hidden:
            layer.visible = True
        self._layers, self._hidden = [], []
        self._files.close()

    def show(self, patient: str, path: Path | None) -> None:
        self.clear()
        if path is None:
            return
        if not path.is_file():
            raise SlideError(f"The image {path} was not found.")
        try:
            self._layers = self._channels(path) or self._viewer.open(
                path, plugin="napari-tsor" if _is_colour_slide(path) else "napari"
            )
        except Exception as error:  # each decoder has errors of its own
            raise SlideError(f"The image {path.name} cannot be opened ({error}).") from error
        for layer in self._layers:
            layer.name = f"{patient}: {layer.name}"
        # Another patient's slide must not show through.
        self._hidden = [
            old for old in self._viewer.layers if old.visible and old not in self._layers
        ]
        for layer in self._hidden:
            layer.visible = False
        self._viewer.reset_view()

    def _channels(self, path: Path) -> list[Any]:
        """A layer for each channel of a fluorescence TIFF, read as it is looked at."""
        if not path.suffix.lower().endswith(("tif", "tiff", "btf")):
            return []
        series = self._files.enter_context(tifffile.TiffFile(path)).series[0]
        if series.ndim != 3 or not series.axes.endswith("YX"):
            return []
        levels = [
            da.from_zarr(zarr.open(series.aszarr(level=n), mode="r"))
            for n in range(len(series.levels))
        ]
        # napari would read whole planes to guess the contrast.
        top, left = (max(0, (side - _SAMPLE_SIDE) // 2) for side in levels[-1].shape[1:])
        sample = np.asarray(levels[-1][:, top : top + _SAMPLE_SIDE, left : left + _SAMPLE_SIDE])
        return self._viewer.add_image(
            levels if len(levels) > 1 else levels[0],
            channel_axis=0,
            name=[f"channel {number + 1}" for number in range(len(sample))],
            colormap=[_COLOURS[number % len(_COLOURS)] for number in range(len(sample))],
            contrast_limits=[
                (0, max(float(np.nanquantile(plane, 0.999)), 1e-6)) for plane in sample
            ],
        )


def _is_colour_slide(path: Path) -> bool:
    return (
        path.suffix.lower() not in (".png", ".jpg", ".jpeg") and get_reader(str(path)) is not None
    )
