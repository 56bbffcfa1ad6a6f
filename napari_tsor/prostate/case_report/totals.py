"""A case's totals, once by the model's answers and once by the reviewers' decisions.

A slide with no grade is left out of the counts and named. It is never taken as negative.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from napari_tsor.prostate.cohorts.case_table import CaseSlide, by_block
from napari_tsor.prostate.findings.answer import Answer, Grade
from napari_tsor.prostate.findings.needle_score import needle_score
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.findings.statement import Statement, statement
from napari_tsor.prostate.findings.types import Totals
from napari_tsor.prostate.review.records import Reviews

NOTHING, NO_GRADE = "–", "No grade"


@dataclass(frozen=True)
class ReportedSlide:
    """A slide with its result and its reviews, as a report needs it."""

    listed: CaseSlide
    result: SlideResult | None
    """The model's result, or None if the slide has not been graded."""
    reviews: Reviews = Reviews()  # noqa: RUF009
    fingerprint: str | None = None
    """The file's fingerprint, which identifies a slide that has no result."""

    @cached_property
    def said(self) -> Statement:
        """The model's findings in words."""
        return statement(self.result) if self.result else Statement("Not graded")

    @cached_property
    def answer(self) -> Answer | None:
        return Answer.given(self.result) if self.result else None

    @property
    def identity(self) -> object:
        """A value that the copies of one file share."""
        if self.result and self.result.fingerprint:
            return self.result.fingerprint
        return self.fingerprint or self.listed.path


@dataclass(frozen=True)
class Count:
    """What one slide adds to its case."""

    grade: Grade
    highest: Grade
    """The highest grade of any one core."""
    cores: int | None
    measured: Totals | None
    """The measurements, or None where the map does not bear the grade out."""
    has_map_score: bool = True
    """Whether the score is the map's. A reviewer must have given or accepted that very score."""

    @property
    def positive(self) -> tuple[int, int]:
        """The fewest and the most cores that can have tumour."""
        if not self.grade.isup or not self.cores:
            return 0, 0
        if self.measured:
            return self.measured.positive_cores, self.measured.positive_cores
        return 1, self.cores


Source = Callable[[ReportedSlide], Count | None]


def by_model(slide: ReportedSlide) -> Count | None:
    """Return what the slide adds by the model's answer, or None if that has no grade."""
    answer, totals = slide.answer, slide.said.totals
    if answer is None or answer.isup is None:
        return None
    return Count(answer, answer.highest_core or answer, totals.cores if totals else None, totals)


def by_reviewer(slide: ReportedSlide) -> Count | None:
    """Return what the slide adds by the reviewers' decision, or None if that has no grade."""
    decision, totals = slide.reviews.settled, slide.said.totals
    if decision is None or decision.isup is None:
        return None
    # An acceptance covers the cores' grades too, as they were then.
    highest = decision.answer.highest_core if decision.accepted and decision.answer else None
    measured = totals if totals and decision.agrees_with(Grade.of(totals.map_score)) else None
    has_map_score = measured is not None and decision.gleason == str(measured.map_score)
    cores = totals.cores if totals else None
    return Count(decision, highest or decision, cores, measured, has_map_score)


class CaseTotals:
    """The totals of a case's slides, as text for its report.

    Copies of one file count once, and so do the sections of one block, by the worst of them.
    With `site`, only that site's slides are counted, in the blocks that the whole case gives them.
    """

    def __init__(
        self, case: Sequence[ReportedSlide], source: Source, site: str | None = None
    ) -> None:
        chosen = {
            index: source(slide)
            for index, slide in enumerate(case)
            if site is None or slide.listed.site.casefold() == site.casefold()
        }
        self.uncounted = [case[index] for index, count in chosen.items() if count is None]
        self._graded = len(chosen) - len(self.uncounted)
        distinct = {case[index].identity: index for index in chosen}.values()
        counted = {index: count for index in distinct if (count := chosen[index])}
        self._all = list(counted.values())
        blocks = (
            [counted[index] for index in block if index in counted]
            for block in by_block([slide.listed for slide in case])
        )
        self._counts = [max(block, key=_extent) for block in blocks if block]
        self._positive = [count for count in self._counts if count.grade.isup]

    @property
    def slides(self) -> str:
        return f"{self._graded} of {self._graded + len(self.uncounted)}"

    @property
    def positive_cores(self) -> str:
        low, high = (sum(count.positive[end] for count in self._counts) for end in (0, 1))
        cores = sum(count.cores or 0 for count in self._counts)
        parts = []
        if cores:
            parts.append(f"{low} to {high} of {cores}" if high > low else f"{low} of {cores}")
        if unknown := [count for count in self._counts if not count.cores]:
            positive = sum(bool(count.grade.isup) for count in unknown)
            slides = plural(len(unknown), "slide")
            parts.append(f"cores not counted on {slides} ({positive} positive)")
        return self._qualified("; ".join(parts))

    @property
    def highest(self) -> str:
        grade = max((count.highest for count in self._all), key=Grade.severity, default=None)
        return self._qualified(grade.describe() if grade else "")

    @property
    def global_grade(self) -> str:
        """The grade that the needle-biopsy rule gives to all the case's tumour together."""
        if not self._positive:
            return self.highest
        if self.is_pooled:
            measured = self._measured()
            amounts = [sum(totals.patterns_mm2[index] for totals in measured) for index in range(3)]
            return self._qualified(Grade.of(needle_score(amounts)).describe())
        grades = {count.grade.describe() for count in self._positive}
        if len(grades) == 1:
            return self._qualified(grades.pop())
        groups = {count.grade.isup for count in self._positive}
        if len(groups) == 1:
            return self._qualified(Grade(isup=groups.pop()).describe())
        return "Not derived: the measured patterns do not give every slide's score"

    @property
    def is_pooled(self) -> bool:
        """Whether the global grade is calculated from the patterns of several slides."""
        has_scores = all(count.has_map_score for count in self._positive)
        return len(self._positive) > 1 and has_scores and bool(self._measured())

    @property
    def tumour_length(self) -> str:
        if not self._positive:
            return NOTHING
        if measured := self._measured():
            tumour = sum(totals.tumour_mm for totals in measured)
            return self._qualified("<0.1 mm" if tumour < 0.05 else f"{tumour:.1f} mm")
        return "Not derived"

    def _measured(self) -> list[Totals]:
        """Return the positive slides' measurements, or none unless all of them have some."""
        measured = [count.measured for count in self._positive if count.measured]
        return measured if len(measured) == len(self._positive) else []

    def _qualified(self, text: str) -> str:
        if not self._counts:
            return NO_GRADE
        return f"{text}; incomplete, {self.slides} slides" if self.uncounted else text


def plural(count: int, noun: str) -> str:
    """Return a number with its noun, such as "1 slide" or "2 slides"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def names_of(slides: Iterable[ReportedSlide]) -> str:
    return ", ".join(slide.listed.name for slide in slides)


def _extent(count: Count) -> tuple[int, tuple[int, int], float, int]:
    """Return a key by which the worst section of a block is the greatest."""
    tumour_mm = count.measured.tumour_mm if count.measured else 0
    return count.grade.isup or 0, count.positive, tumour_mm, count.cores or 0
