"""The words and tables of a case report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from napari_tsor.prostate.case_report.totals import (
    NOTHING,
    CaseTotals,
    ReportedSlide,
    by_model,
    by_reviewer,
    names_of,
    plural,
)
from napari_tsor.prostate.cohorts.case_table import by_block
from napari_tsor.prostate.findings.result import percent
from napari_tsor.prostate.findings.statement import CORE_HEADINGS, HOW_MEASURED, statement
from napari_tsor.prostate.model_card import ModelCard
from napari_tsor.prostate.review.records import DISPUTED, FEATURES, NOT_ASSESSED
from napari_tsor.prostate.review.wording import describe_decision, saw_another_answer
from napari_tsor.reports.page import Section
from napari_tsor.tables import quoted

Slides = Sequence[ReportedSlide]

RESEARCH_USE = (
    "For research use only. This is not a certified medical device, and this report is not a "
    "diagnosis."
)
_REVIEWER, _MODEL = "Reviewer's decision", "Model's answer"
_RANGE = "Where the reviewer changed a slide's grade, any one or all of its cores may be positive."
_POOLED = (
    "The reviewer gave each slide's score. The global grade in their column is calculated from the "
    "model's maps, which give those same scores."
)
_NO_SITE = "Not stated"


def summary(slides: Slides) -> Section:
    """Return the case's totals by the reviewer and by the model, with any warnings."""
    columns = [CaseTotals(slides, source) for source in (by_reviewer, by_model)]
    rows = {
        "Slides with a grade": "slides",
        "Positive cores": "positive_cores",
        "Highest grade": "highest",
        "Global grade": "global_grade",
        "Tumour length": "tumour_length",
    }
    reviewers = sorted({who for slide in slides for who, _ in slide.reviews.decisions()})
    corrected = [
        one
        for one in slides
        if one.result and one.result.findings and one.result.findings.corrections
    ]
    paragraphs = []
    if slides[0].listed.patient:
        paragraphs.append(f"Patient: {slides[0].listed.patient}")
    if reviewers:
        paragraphs.append(f"Reviewed by: {', '.join(reviewers)}")
    if corrected:
        names = names_of(corrected)
        paragraphs.append(f"The model's figures include corrections by hand on: {names}.")
    paragraphs.append(RESEARCH_USE)
    if " to " in columns[0].positive_cores:
        paragraphs.append(_RANGE)
    if columns[0].is_pooled:
        paragraphs.append(_POOLED)
    state = "with corrections by hand" if corrected else "unreviewed"
    return Section(
        "Summary",
        warnings=list(_warnings(slides)),
        paragraphs=paragraphs,
        table=[
            ("", _REVIEWER, f"{_MODEL} ({state})"),
            *((name, *(getattr(one, part) for one in columns)) for name, part in rows.items()),
        ],
    )


def _warnings(slides: Slides) -> Iterator[str]:
    if any(slide.result and slide.result.synthetic for slide in slides):
        yield "SYNTHETIC: the model or the slides are generated, and not from patients."
    unreviewed = [slide for slide in slides if slide.reviews.standing is None]
    if len(unreviewed) == len(slides):
        yield "NOT REVIEWED. No pathologist has checked any result in this report."
    elif unreviewed:
        yield f"PARTLY REVIEWED. No decision yet on: {names_of(unreviewed)}."
    if disputed := [slide for slide in slides if slide.reviews.is_disputed]:
        yield f"Reviewers differ on: {names_of(disputed)}. Their decisions are not counted."
    if ungraded := [slide for slide in slides if not (by_model(slide) or by_reviewer(slide))]:
        yield f"INCOMPLETE. No grade for: {names_of(ungraded)}. This is not a negative result."
    if doubted := [one for one in unreviewed if by_model(one) and one.result and one.result.reason]:
        yield f"The model doubts its own answer on: {names_of(doubted)}."
        for slide in doubted:
            # A negative is the answer that nobody would turn the page for.
            if slide.result and slide.result.isup == 0:
                yield f"{slide.listed.name} reads as benign, with a doubt. {slide.result.reason}"
    if outdated := [slide for slide in slides if _is_outdated(slide)]:
        yield f"The model or its answer has changed since the review of: {names_of(outdated)}."
    if headers := sorted({one for slide in slides for one in slide.listed.doubtful_columns}):
        yield (
            f"Slides of one block are counted once, although they differ under {quoted(headers)} "
            'in the case table. If that says where the cores were taken, head the column "site".'
        )
    if len({slide.identity for slide in slides}) < len(slides):
        yield "Some of the slides are copies of one file, which is counted once."


def _is_outdated(slide: ReportedSlide) -> bool:
    decision = slide.reviews.settled
    return bool(decision and slide.answer and saw_another_answer(decision, slide.answer))


def by_site(slides: Slides) -> Section:
    """Return the table of positive cores and highest grades at each site."""
    sites: dict[str, list[ReportedSlide]] = defaultdict(list)
    for slide in slides:
        sites[slide.listed.site.casefold()].append(slide)
    table = [
        (
            "Site",
            "Slides",
            "Reviewer: positive cores",
            "Reviewer: highest grade",
            "Model: positive cores",
            "Model: highest grade",
        )
    ]
    for here in sites.values():
        site = here[0].listed.site
        own, model = CaseTotals(slides, by_reviewer, site), CaseTotals(slides, by_model, site)
        table.append(
            (
                site or _NO_SITE,
                str(len(here)),
                own.positive_cores,
                own.highest,
                model.positive_cores,
                model.highest,
            )
        )
    warnings, paragraphs = [], []
    if any(sum(not slide.listed.block for slide in here) > 1 for here in sites.values()):
        warnings.append(
            "Slides of one site are added up as different cores. If some are sections of the "
            'same cores, give them one "block" in the case table.'
        )
    if len(by_block([slide.listed for slide in slides])) < len(slides):
        paragraphs.append("Slides of one block are counted once, by the worst of them.")
    return Section("By site", paragraphs, warnings, table=table)


def decisions(slides: Slides) -> Section:
    """Return the table of each slide's decision beside the model's answer."""
    rows = [
        (slide.listed.name, slide.listed.site or NOTHING, _decided(slide), _answered(slide))
        for slide in slides
    ]
    return Section("Slides", table=[("Slide", "Site", _REVIEWER, _MODEL), *rows])


def _decided(slide: ReportedSlide) -> str:
    if (standing := slide.reviews.standing) is None:
        return "Not reviewed"
    if slide.reviews.is_disputed:
        return DISPUTED.capitalize()
    who, decision = standing
    if decision.isup is None:
        return f"{decision.describe()} ({who})"
    return f"{decision.describe()}, {decision.verdict} ({who})"


def _answered(slide: ReportedSlide) -> str:
    if slide.listed.problem:
        return "No file"
    answer = slide.answer
    if answer is None:
        return "Not graded"
    status = {"graded": "", "review": ", needs review"}.get(answer.status, f", {answer.status}")
    return answer.describe() + status


def cores(slides: Slides) -> Section:
    """Return the table of each core's measurements."""
    rows = []
    for slide in slides:
        said = statement(slide.result, slide.reviews.ruling) if slide.result else slide.said
        rows += [(slide.listed.name, *core.cells, core.remark) for core in said.cores]
    if not rows:
        return Section("Cores", ["No core was measured."])
    return Section(
        "Cores",
        [
            "Measurements and scores are the model's, unless a remark gives a reviewer's decision.",
            HOW_MEASURED,
            "The global grade applies the needle-biopsy rule to all cores together.",
        ],
        table=[("Slide", *CORE_HEADINGS, "Remarks"), *rows],
    )


def features(slides: Slides) -> Section:
    """Return the table of the findings that only the reviewer assesses."""
    rows = []
    for feature, name in FEATURES.items():
        states = defaultdict(list)
        for slide in slides:
            states[slide.reviews.feature(feature)].append(slide)
        parts = [
            f"{state} on {names_of(states[state])}"
            for state in ("yes", DISPUTED)
            if state in states
        ]
        parts += [
            f"{state} on {plural(len(states[state]), 'slide')}"
            for state in ("no", NOT_ASSESSED)
            if state in states
        ]
        alike = len(states) == 1 and (len(slides) == 1 or "yes" not in states)
        rows.append((name, next(iter(states)) if alike else "; ".join(parts)))
    return Section("What the model does not assess", table=[("Finding", "By the reviewer"), *rows])


def about_slide(slide: ReportedSlide) -> list[str]:
    """Return the paragraphs about one slide: its decisions, its notes and the model's answer."""
    result, said = slide.result, slide.said
    lines = [
        describe_decision(who, decision, slide.answer)
        for who, decision in slide.reviews.decisions()
    ] or ["Not reviewed."]
    lines += [f"Note by {one.reviewer}: {one.note}" for one in slide.reviews.each if one.note]
    if result and slide.answer and not statement(result, slide.reviews.ruling).has_patterns:
        overruled = f"The model had said: {slide.answer.describe()}. {result.reason}"
        return [*lines, f"{overruled} {slide.listed.problem}".strip()]
    told = [
        f"Model: {_answered(slide)}.",
        slide.listed.problem or (result.reason if result else ""),
    ]
    if result and result.p_cancer is not None:
        told += [f"Probability of cancer {percent(result.p_cancer)}.", f"{said.plausible_text}."]
    if result and result.findings and (corrections := result.findings.corrections):
        told.append(f"Corrected by hand: {corrections.describe()}.")
    return [*lines, " ".join(filter(None, [*told, said.extent]))]


def model_card(card: ModelCard | None) -> Section:
    """Return the table that says which model was used, and how it was trained."""
    if card is None:
        return Section("Model", ["No model was used."])
    training = card.training
    grades = ", ".join(f"ISUP {isup}: {n:,}" for isup, n in enumerate(training.slides_per_grade))
    return Section(
        "Model card",
        warnings=card.caveats(),
        table=[
            ("Name", card.name),
            ("Made", f"{card.created}, with {card.created_with}"),
            ("Encoder", f"{card.encoder.name}, at {card.encoder.mpp:g} µm per pixel"),
            ("Trained on", f"{plural(sum(training.slides_per_grade), 'slide')} ({grades})"),
            ("Validation", card.describe_validation()),
            ("Checksums", f"encoder {card.encoder.sha256[:16]}, head {card.head_sha256[:16]}"),
        ],
    )
