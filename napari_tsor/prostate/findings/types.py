"""What was found on a slide. `statement.py` says which of it may be printed."""

from dataclasses import dataclass
from typing import Any

import shapely

from napari_tsor.prostate.config import Specimen
from napari_tsor.prostate.findings.attention import AttentionMap
from napari_tsor.prostate.findings.corrections import Corrections, Point, Ring
from napari_tsor.prostate.findings.needle_score import needle_score
from napari_tsor.prostate.findings.pattern_map import PatternMap
from napari_tsor.prostate.gleason import PATTERNS, Gleason

_GAP_MM = 0.2  # less benign tissue than this between foci does not make a tumour discontinuous


@dataclass(frozen=True)
class ModelOutput:
    """Everything that the model said about a slide. The findings follow from it alone."""

    probabilities: tuple[float, ...]
    doubts: tuple[str, ...]
    attention: AttentionMap
    pattern_map: PatternMap
    excluded: tuple[Ring, ...] = ()
    """The regions that the model was not shown."""
    specimen: Specimen | None = None
    """The kind of specimen, if it was given for the whole run."""


@dataclass(frozen=True)
class Amounts:
    """The lengths and areas of one core, or of several."""

    length_mm: float
    tumour_mm: float
    """The tumour's length, without the benign tissue between foci."""
    patterns_mm2: tuple[float, float, float]
    """The areas of patterns 3, 4 and 5."""

    @property
    def tumour_share(self) -> float:
        return self.tumour_mm / self.length_mm if self.length_mm else 0.0

    def pattern_share(self, pattern: int) -> float | None:
        """Return a pattern's share of the tumour's area, or None if there is no tumour."""
        tumour = sum(self.patterns_mm2)
        return self.patterns_mm2[PATTERNS.index(pattern) - 1] / tumour if tumour else None

    @property
    def map_score(self) -> Gleason:
        """The score by the map alone. Print the one from `statement`, which heeds the grade too."""
        return needle_score(self.patterns_mm2)


@dataclass(frozen=True)
class Core(Amounts):
    """One needle core, with its measurements."""

    number: int
    anchor: Point
    """A point on its tissue, by which a correction names this core."""
    outlines: tuple[tuple[Point, ...], ...]
    centre_lines: tuple[tuple[Point, ...], ...]
    """The centre line of each fragment, from one end of the core to the other."""
    tumour_span_mm: float
    """The length from the first focus to the last, with the benign tissue between."""
    measured_mm: float
    """Its length before any correction."""
    repeat_of: int | None = None
    """The number of the section that stands for this one in the totals."""
    corrected: bool = False
    """Whether a length is the pathologist's."""
    tangled: bool = False
    """Whether it looks like several cores that touch."""

    @property
    def discontinuous(self) -> bool:
        return self.tumour_span_mm - self.tumour_mm >= _GAP_MM

    @property
    def shape(self) -> Any:
        return shapely.MultiPolygon([shapely.Polygon(outline) for outline in self.outlines])


@dataclass(frozen=True)
class Totals(Amounts):
    """The sums over a slide's cores. Repeated sections of a core count once."""

    cores: int
    positive_cores: int


@dataclass(frozen=True)
class Focus:
    """One connected area of tumour, or a spot that may be tumour."""

    pattern: int
    area_mm2: float
    p_tumour: float
    centre: Point
    """Its most suspicious spot."""
    bounds: tuple[float, float, float, float]
    """Left, top, right and bottom."""
    core: int | None
    counted: bool
    """False if it is too small or too faint to be measured, but is worth a look."""


@dataclass(frozen=True)
class Findings:
    """A slide's pattern map, with the cores and foci that were found on it."""

    pattern_map: PatternMap
    specimen: Specimen
    cores: tuple[Core, ...]
    """The cores. There are none unless the specimen is a needle biopsy."""
    foci: tuple[Focus, ...]
    """The foci, the worst first."""
    corrections: Corrections
    lapsed_lengths: int = 0
    """How many corrected lengths are of a core that has since been merged, split or excluded."""

    @property
    def totals(self) -> Totals:
        once = [core for core in self.cores if core.repeat_of is None]
        three, four, five = (sum(core.patterns_mm2[index] for core in once) for index in range(3))
        return Totals(
            sum(core.length_mm for core in once),
            sum(core.tumour_mm for core in once),
            (three, four, five),
            len(once),
            sum(core.tumour_mm > 0 for core in once),
        )
