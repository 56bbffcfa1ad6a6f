"""What the pathologist has put right on one slide.

Cores are named by a point on them and not by number, so corrections outlast regrading.
"""

from typing import Annotated, Any, Literal, Self

import shapely
from pydantic import BaseModel, ConfigDict, Field

from napari_tsor.prostate.config import Specimen

Point = tuple[float, float]
Line = Annotated[tuple[Point, ...], Field(min_length=2)]
Ring = Annotated[tuple[Point, ...], Field(min_length=3)]

LONGEST_CORE_MM = 100


class _CorrectionPart(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Length(_CorrectionPart):
    """Lengths that the pathologist gave for the core at a point. None keeps the measured one."""

    at: Point
    of_mm: float | None = Field(default=None, gt=0)
    """The measured length of the core that was meant. Once merged or split, it is another."""
    length_mm: float | None = Field(default=None, gt=0, le=LONGEST_CORE_MM)
    tumour_mm: float | None = Field(default=None, ge=0, le=LONGEST_CORE_MM)


class Repeat(_CorrectionPart):
    """A mark that says whether the core at a point is a further section of another core."""

    at: Point
    of: Point | None
    """Another section of the same core; None says that this is a core of its own."""


class Corrections(_CorrectionPart):
    """Everything that a pathologist has corrected on one slide.

    Points are (x, y) in microns from the slide's top left corner.

    Parameters
    ----------
    specimen : {"needle", "other"}, optional
        The kind of specimen. By default it is judged from the tissue's shape.
    merges : tuple of (point, point)
        Pairs of points on pieces of tissue that belong to one core.
    cuts : tuple of lines
        Each line splits the tissue that it crosses, and the fragments that it passes between.
    lengths : tuple of Length
        Core and tumour lengths that replace the measured ones.
    repeats : tuple of Repeat
        Marks that say which cores are sections of the same core.
    exclusions : tuple of rings
        Outlines of regions to leave out, such as artefacts.
    """

    format_version: Literal[1] = 1
    specimen: Specimen | None = None
    merges: tuple[tuple[Point, Point], ...] = ()
    cuts: tuple[Line, ...] = ()
    lengths: tuple[Length, ...] = ()
    repeats: tuple[Repeat, ...] = ()
    exclusions: tuple[Ring, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.describe())

    def adding(self, **more: Any) -> Self:
        """Return a copy with one more correction of each kind, as in `adding(cuts=line)`."""
        longer = {name: (*getattr(self, name), one) for name, one in more.items()}
        return self.model_validate(dict(self) | longer)

    def followed_by(self, later: "Corrections") -> Self:
        """Return these corrections together with later ones, which win where the two differ."""
        joined: dict[str, Any] = {"specimen": later.specimen or self.specimen}
        for name in ("merges", "cuts", "lengths", "repeats", "exclusions"):
            new = getattr(later, name)
            joined[name] = (*(one for one in getattr(self, name) if one not in new), *new)
        return self.model_copy(update=joined)

    def cutting(self, line: Line) -> Self:
        """Return a copy with one more cut, and without the merges that it crosses."""
        blade = shapely.LineString(line)
        merges = tuple(
            pair for pair in self.merges if not blade.intersects(shapely.LineString(pair))
        )
        return self.model_copy(update={"merges": merges}).adding(cuts=line)

    def describe(self) -> str:
        """Return a summary such as "1 merge, 2 excluded regions", or "" if there are none."""
        counts = {
            "merge": len(self.merges),
            "split": len(self.cuts),
            "corrected length": len(self.lengths),
            "section mark": len(self.repeats),
            "excluded region": len(self.exclusions),
        }
        parts = []
        for name, count in counts.items():
            if count:
                parts.append(f"1 {name}" if count == 1 else f"{count} {name}s")
        if self.specimen is not None:
            parts.append("specimen type")
        return ", ".join(parts)


def area_of(*rings: Ring) -> Any:
    """Return the area that the rings enclose, even if one drawn by hand crosses itself."""
    valid = shapely.make_valid([shapely.Polygon(ring) for ring in rings])
    return shapely.union_all(shapely.buffer(valid, 0))
