"""The files that a grading run writes."""

import itertools
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_tsor.errors import SlideError
from napari_tsor.prostate.gleason import GRADES
from napari_tsor.prostate.heatmap_picture import draw_heatmap
from napari_tsor.prostate.result import SlideResult
from napari_tsor.storage import atomic, prepare_output
from napari_tsor.tables import write_csv

GRADES_FILE = "grades.csv"
FORMAT_VERSION = 1
COLUMNS: Sequence[str] = (
    "slide", "path", "status", "reason", "isup", "grade", "p_cancer",
    *(f"p_isup{grade}" for grade in GRADES),
    "notes", "model", "synthetic", "mpp", "tissue_mm2", "distance", "heatmap", "runtime",
    "fingerprint", "format_version",
)  # fmt: skip
_SAVE_EVERY_S = 10


class GradeWriter:
    """Saves as it goes, so that a run that is stopped keeps the slides it finished."""

    def __init__(self, folder: Path, *, overwrite: bool) -> None:
        prepare_output(folder / GRADES_FILE, overwrite=overwrite)
        self._folder = folder
        self._overwrite = overwrite
        self._rows: list[dict[str, object]] = []
        self._pictures: set[str] = set()
        self._saved_at = time.monotonic()

    def add(self, result: SlideResult) -> None:
        cells = row(result)
        self._rows.append(cells)
        if result.attention is not None:
            with suppress(SlideError):  # the slide has gone since; its grade still stands
                cells["heatmap"] = self._write_heatmap(result)
        if time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        if self._rows:
            write_csv(self._folder / GRADES_FILE, COLUMNS, self._rows)
        self._saved_at = time.monotonic()

    def _write_heatmap(self, result: SlideResult) -> str:
        # Slides in different folders can share a name.
        for number in itertools.count(1):
            name = f"heatmaps/{result.slide}{f'-{number}' * (number > 1)}.jpg"
            foreign = not self._overwrite and (self._folder / name).exists()
            if name.casefold() not in self._pictures and not foreign:
                break
        self._pictures.add(name.casefold())
        picture = draw_heatmap(result)
        with atomic(self._folder / name) as draft:
            picture.save(draft, quality=90)
        return name


def row(result: SlideResult) -> dict[str, object]:
    numbers = {
        "p_cancer": result.p_cancer,
        **{f"p_isup{grade}": p for grade, p in enumerate(result.probabilities or ())},
        "mpp": result.pixel_size.x if result.pixel_size else None,
        "tissue_mm2": result.tissue_mm2,
        "distance": result.distance,
    }
    return {
        **vars(result),
        **{name: None if value is None else round(value, 6) for name, value in numbers.items()},
        "grade": None if result.isup is None else result.headline,
        "notes": " ".join(result.notes),
        "synthetic": "yes" if result.synthetic else "no",
        "format_version": FORMAT_VERSION,
    }
