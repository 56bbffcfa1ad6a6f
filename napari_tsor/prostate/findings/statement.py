"""The one place that says what may be printed for a slide and its cores."""

from dataclasses import dataclass, replace

from napari_tsor.prostate.findings.needle_score import plausible_grades
from napari_tsor.prostate.findings.result import SlideResult, percent
from napari_tsor.prostate.findings.types import Amounts, Core, Findings, Totals
from napari_tsor.prostate.gleason import BENIGN, Gleason, grade_name

CORE_HEADINGS = ("Core", "Length", "Tumour", "Share", "Pattern 4", "Pattern 5", "Gleason", "Group")
HOW_MEASURED = (
    "Lengths follow each core's curve. Tumour length leaves out benign tissue between foci; the "
    "span includes it. Patterns are shares of the tumour's area."
)
_NOTHING = "–"


@dataclass(frozen=True)
class Ruling:
    """What the reviewers decided about a slide."""

    text: str
    isup: int | None
    """None if it cannot be graded, or if they differ."""
    gleason: Gleason | None = None
    """None for a benign slide, and where only a grade group was given."""


@dataclass(frozen=True)
class CoreStatement:
    """What may be printed for one core."""

    core: Core
    """The core, without any tumour or patterns that a reviewer has overruled."""
    gleason: Gleason | None
    """None where no score may be given; 0+0 for a benign core."""
    isup: int | None
    ruling: Ruling | None = None
    """The decision that has taken the place of the model's score."""

    @property
    def is_tumour_known(self) -> bool:
        """Whether the tumour length is known: not if a reviewer saw tumour that the map lacks."""
        return self.ruling is None or self.isup == 0 or self.core.tumour_mm > 0

    @property
    def cells(self) -> tuple[str, ...]:
        """The core's row of a table, with a text for each of `CORE_HEADINGS`."""
        core, score = self.core, self.gleason
        no_score = _NOTHING if self.ruling else "review"
        grade = (str(score or no_score), str(self.isup or _NOTHING))
        return (
            str(core.number),
            f"{core.length_mm:.1f} mm",
            _millimetres(core.tumour_mm),
            _share(core.tumour_share or None),
            _share(core.pattern_share(4)),
            _share(core.pattern_share(5)),
            *(("benign", _NOTHING) if self.isup == 0 else grade),
        )

    @property
    def remark(self) -> str:
        core = self.core
        remarks = []
        if core.repeat_of:
            remarks.append(f"Repeated section of core {core.repeat_of}; not added up.")
        if core.discontinuous:
            remarks.append(f"Discontinuous, over {core.tumour_span_mm:.1f} mm.")
        if len(core.centre_lines) > 1:
            remarks.append(f"In {len(core.centre_lines)} fragments.")
        if core.corrected:
            remarks.append("Length corrected by hand.")
        if self.ruling:
            remarks.append(f"Decision on the slide: {self.ruling.text}.")
        return " ".join(remarks)


@dataclass(frozen=True)
class Statement:
    """What may be printed for one slide."""

    headline: str
    isup: int | None = None
    """The grade. It is None if there is none, or if the map contradicts it."""
    gleason: Gleason | None = None
    """The score of all cores together. It always agrees with `isup`."""
    plausible: tuple[int, int] | None = None
    """The lowest and the highest plausible grade."""
    cores: tuple[CoreStatement, ...] = ()
    totals: Totals | None = None
    extent: str = ""
    """The totals in words."""
    ruling: Ruling | None = None
    """The decision that has taken the place of the model's score."""
    has_patterns: bool = True
    """Whether the map's patterns may be shown: not if the decision contradicts them."""

    @property
    def score_text(self) -> str:
        if not self.gleason or not self.isup:
            return ""
        return f"Gleason {self.gleason} = {self.gleason.primary + self.gleason.secondary}"

    @property
    def plausible_text(self) -> str:
        if self.plausible is None:
            return ""
        low, high = self.plausible
        start = grade_name(low).lower() if low else "no carcinoma"
        end = f" to {high}" if low else f" to grade group {high}"
        return f"Plausible: {start}{end if high > low else ' only'}"


def statement(result: SlideResult, ruling: Ruling | None = None) -> Statement:
    """Return the grade, scores and measurements that may be printed for a slide.

    Scores are withheld where the pattern map contradicts the slide's grade.

    Parameters
    ----------
    result : SlideResult
        A result of `grade` or `corrected`.
    ruling : Ruling, optional
        The reviewers' decision. It takes the place of the model's score if the two differ.

    Returns
    -------
    Statement
        The slide's `headline`, `isup`, `gleason` and `totals`, and an entry in `cores` for each
        core.
    """
    said = _by_model(result)
    if ruling is None or _is_confirmed(said, ruling):
        return said
    mapped = result.findings.totals.map_score if result.findings else None
    fits = mapped is not None and mapped.isup == ruling.isup and ruling.gleason in (None, mapped)
    distinct = [one.core for one in said.cores if one.core.repeat_of is None]
    candidates = [core for core in distinct if core.tumour_mm] if fits else distinct
    cores = tuple(
        _ruled_core(one.core, ruling, fits=fits, is_alone=len(candidates) == 1)
        for one in said.cores
    )
    return Statement(
        ruling.text,
        ruling.isup,
        BENIGN if ruling.isup == 0 else ruling.gleason,
        cores=cores,
        extent=said.extent if fits else "The model's scores and patterns are overruled.",
        ruling=ruling,
        has_patterns=fits,
    )


def _is_confirmed(said: Statement, ruling: Ruling) -> bool:
    if ruling.isup is None or ruling.isup != said.isup:
        return False
    return ruling.isup == 0 or ruling.gleason == said.gleason


def _ruled_core(core: Core, ruling: Ruling, *, fits: bool, is_alone: bool) -> CoreStatement:
    """Return a core's statement under a ruling.

    The slide's grade becomes the core's only where no other core can hold the tumour.
    """
    if not fits:
        core = replace(core, patterns_mm2=(0, 0, 0))
    if not ruling.isup:
        core = replace(core, tumour_mm=0, tumour_span_mm=0)
    if ruling.isup == 0 or (fits and not core.tumour_mm):
        return CoreStatement(core, BENIGN, 0, ruling)
    if is_alone and core.repeat_of is None:
        return CoreStatement(core, ruling.gleason, ruling.isup, ruling)
    return CoreStatement(core, None, None, ruling)


def _by_model(result: SlideResult) -> Statement:
    """Return the model's own statement, with no scores if its map and grade disagree."""
    findings, isup = result.findings, result.isup
    if isup is None or result.probabilities is None:
        return Statement(result.headline)
    low, high = plausible_grades(result.probabilities, isup)
    if findings is None:
        return Statement(result.headline, isup, plausible=(low, high))
    totals, agreed = findings.totals, not result.is_contradicted
    mapped = totals.map_score
    scores = [(core, _score(core) if agreed else None) for core in findings.cores]
    return Statement(
        result.headline,
        isup if agreed else None,
        mapped if agreed else None,
        (min(low, mapped.isup), max(high, mapped.isup)),
        tuple(CoreStatement(core, score, score.isup if score else None) for core, score in scores),
        totals,
        _extent(findings, agreed),
    )


def describe_region(result: SlideResult) -> str:
    """Return a sentence or two on a region that was graded alone."""
    said = statement(result)
    if result.p_cancer is None:
        return f"The region has no grade. {result.reason}"
    parts = [
        f"Region alone, {result.tissue_mm2:.1f} mm²: {said.headline}",
        said.score_text,
        f"Probability of cancer: {percent(result.p_cancer)}",
        result.reason and f"Needs review: {result.reason.rstrip('.')}",
    ]
    return " ".join(f"{part}." for part in parts if part)


def _score(amounts: Amounts) -> Gleason | None:
    return amounts.map_score if any(amounts.patterns_mm2) or not amounts.tumour_mm else None


def _extent(findings: Findings, agreed: bool) -> str:
    totals = findings.totals
    cores = "1 core" if totals.cores == 1 else f"{totals.cores} cores"
    if not totals.positive_cores:
        text = f"{cores}, {totals.length_mm:.1f} mm, without mapped tumour."
        if spots := sum(not focus.counted for focus in findings.foci):
            text += f" Suspicious spots too small or faint to count: {spots}."
    else:
        text = (
            f"{'Tumour' if agreed else 'Mapped tumour'} in {totals.positive_cores} of {cores}: "
            f"{_millimetres(totals.tumour_mm)} of {totals.length_mm:.1f} mm "
            f"({_share(totals.tumour_share)})."
        )
    if repeats := len(findings.cores) - totals.cores:
        text += f" {repeats} repeated section{'s are' if repeats > 1 else ' is'} not added."
    if totals.positive_cores > 1:
        text += " Added up as different cores."
    if findings.lapsed_lengths:
        text += " A corrected length is not used, since its core has changed."
    return text


def _millimetres(length: float) -> str:
    if not length:
        return _NOTHING
    return "<0.1 mm" if length < 0.05 else f"{length:.1f} mm"


def _share(share: float | None) -> str:
    if share is None:
        return _NOTHING
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
