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
    """None leaves that length as measured."""

    at: Point
    of_mm: float | None = Field(default=None, gt=0)
    """The measured length of the core that was meant. Once merged or split, it is another."""
    length_mm: float | None = Field(default=None, gt=0, le=LONGEST_CORE_MM)
    tumour_mm: float | None = Field(default=None, ge=0, le=LONGEST_CORE_MM)


class Repeat(_CorrectionPart):
    at: Point
    of: Point | None
    """Another section of the same core; None says that this is a core of its own."""


class Corrections(_CorrectionPart):
    format_version: Literal[1] = 1
    specimen: Specimen | None = None
    """Judged from the tissue's shape unless it is given."""
    merges: tuple[tuple[Point, Point], ...] = ()
    cuts: tuple[Line, ...] = ()
    """Each parts the tissue that it crosses, and the fragments that it passes between."""
    lengths: tuple[Length, ...] = ()
    repeats: tuple[Repeat, ...] = ()
    exclusions: tuple[Ring, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.describe())

    def adding(self, **more: Any) -> Self:
        """With one more of each, as in `adding(cuts=line)`."""
        longer = {name: (*getattr(self, name), one) for name, one in more.items()}
        return self.model_validate(dict(self) | longer)

    def cutting(self, line: Line) -> Self:
        """With one more cut, which undoes the merges across it."""
        blade = shapely.LineString(line)
        merges = tuple(
            pair for pair in self.merges if not blade.intersects(shapely.LineString(pair))
        )
        return self.model_copy(update={"merges": merges}).adding(cuts=line)

    def describe(self) -> str:
        """Such as "1 merge, 2 excluded regions"; empty if there are none."""
        counts = {
            "merge": len(self.merges),
            "split": len(self.cuts),
            "corrected length": len(self.lengths),
            "section mark": len(self.repeats),
            "excluded region": len(self.exclusions),
        }
        parts = [f"{count} {name}{'s' * (count > 1)}" for name, count in counts.items() if count]
        return ", ".join(parts + ["specimen type"] * (self.specimen is not None))


def area_of(*rings: Ring) -> Any:
    """What the rings enclose. One drawn by hand often crosses itself."""
    valid = shapely.make_valid([shapely.Polygon(ring) for ring in rings])
    return shapely.union_all(shapely.buffer(valid, 0))
