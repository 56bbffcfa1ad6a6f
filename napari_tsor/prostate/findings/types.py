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
    """All that the model said, from which the rest follows without it."""

    probabilities: tuple[float, ...]
    doubts: tuple[str, ...]
    attention: AttentionMap
    pattern_map: PatternMap
    excluded: tuple[Ring, ...] = ()
    """What the model was not shown."""
    specimen: Specimen | None = None
    """As given for the whole run."""


@dataclass(frozen=True)
class Amounts:
    length_mm: float
    tumour_mm: float
    """Without the benign tissue between foci."""
    patterns_mm2: tuple[float, float, float]
    """Of 3, 4 and 5."""

    @property
    def tumour_share(self) -> float:
        return self.tumour_mm / self.length_mm if self.length_mm else 0.0

    def pattern_share(self, pattern: int) -> float | None:
        """Of the tumour's area; None without tumour."""
        tumour = sum(self.patterns_mm2)
        return self.patterns_mm2[PATTERNS.index(pattern) - 1] / tumour if tumour else None

    @property
    def map_score(self) -> Gleason:
        """By the map alone. Print the statement's score, which heeds the slide's grade too."""
        return needle_score(self.patterns_mm2)


@dataclass(frozen=True)
class Core(Amounts):
    number: int
    anchor: Point
    """On its tissue: how a correction names this core."""
    outlines: tuple[tuple[Point, ...], ...]
    centre_lines: tuple[tuple[Point, ...], ...]
    """One for each fragment, from end to end."""
    tumour_span_mm: float
    """From the first focus to the last, with the benign tissue between."""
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
    """Repeated sections of a core count once."""

    cores: int
    positive_cores: int


@dataclass(frozen=True)
class Focus:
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
    pattern_map: PatternMap
    specimen: Specimen
    cores: tuple[Core, ...]
    """Empty unless it is a needle biopsy."""
    foci: tuple[Focus, ...]
    """The worst first."""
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
