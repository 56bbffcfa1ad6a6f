"""Export a worklist's results and reviews as files. Nothing is graded here."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from napari_tsor.errors import TsorError
from napari_tsor.progress import Listener, Progress, ignore
from napari_tsor.prostate.case_report.export_folder import LABELS_FILE, RESULTS_FILE, exporting
from napari_tsor.prostate.case_report.totals import ReportedSlide, plural
from napari_tsor.prostate.case_report.write import report_names, write_case_report
from napari_tsor.prostate.config import ExportConfig, Part
from napari_tsor.prostate.outputs import tables
from napari_tsor.prostate.outputs.geojson import write_geojson
from napari_tsor.prostate.review.records import DISPUTED, FEATURES
from napari_tsor.prostate.review.worklist import ChosenModel, Entry, Worklist
from napari_tsor.slides.foreign import how_to_convert, is_foreign
from napari_tsor.tables import quoted, write_csv

_RESULT_COLUMNS = (
    "case", "site", "block", "part", "slide", "review", "reviewed_isup", "reviewed_gleason",
    "reviewer", "reviewed_at", "reviewed_against", "blind", *FEATURES, "review_notes",
    "corrections",
    *(name for name in tables.COLUMNS if name not in ("slide", "heatmap", "annotations")),
)  # fmt: skip
# No more than these: training takes any column of words such as "test" for the split.
_LABEL_COLUMNS = ("slide", "isup", "gleason", "patient")


def export_worklist(config: ExportConfig, listener: Listener = ignore) -> list[str]:
    """Write the chosen parts, and return what the user should be told."""
    grading = ChosenModel.of(config.model, config.mpp) if config.model else None
    worklist = Worklist(config.source, grading).load()
    cases = _chosen_cases(worklist, config.cases)
    with exporting(config) as draft:
        return _write(config, draft, worklist, cases, listener)


def _write(
    config: ExportConfig,
    draft: Path,
    worklist: Worklist,
    cases: Mapping[str, Sequence[Entry]],
    listener: Listener,
) -> list[str]:
    case_stems = report_names(cases)
    slide_stems = report_names(entry.listed.name for entry in worklist.entries)
    is_table = worklist.source != worklist.folder
    has_results = config.parts != ("labels",)
    results, cores, labels, shown = [], [], [], []
    counts: Counter[str] = Counter()
    for done, (case, entries) in enumerate(cases.items()):
        listener(Progress("Exporting cases", done, len(cases)))
        slides = list(_slides(worklist, entries))
        for slide, entry in zip(slides, entries, strict=True):
            results.append(_result_row(slide, entry))
            label = _label_row(slide, entry, is_table=is_table)
            if label:
                labels.append(label)
            if label or (has_results and (slide.result or slide.reviews.standing)):
                shown.append(entry.fingerprint)
            if has_results and slide.result is None:
                counts["ungraded"] += 1
            if slide.reviews.is_disputed:
                counts["disputed"] += 1
            if slide.result and slide.result.findings:
                about = {name: results[-1][name] for name in ("case", "site", "slide", "review")}
                ruling = slide.reviews.ruling
                cores += [cells | about for cells in tables.core_rows(slide.result, ruling)]
                if "geojson" in config.parts:
                    name = f"annotations/{slide_stems[slide.listed.name]}.geojson"
                    write_geojson(draft / name, slide.result, ruling)
                    counts["annotated"] += 1
        if "reports" in config.parts:
            card = worklist.grading.card if worklist.grading else None
            write_case_report(draft / "reports", case_stems[case], slides, card, config.reviewer)
    if "results" in config.parts:
        write_csv(draft / RESULTS_FILE, _RESULT_COLUMNS, results)
        columns = ("case", "site", *tables.CORE_COLUMNS, "review")
        write_csv(draft / tables.CORES_FILE, columns, cores)
    if "labels" in config.parts:
        write_csv(draft / LABELS_FILE, _LABEL_COLUMNS, labels)
    worklist.store.exposures.add(shown, config.reviewer)
    if config.reviewer:
        worklist.store.exposures.share()
    written: dict[Part, str] = {
        "results": f"results of {plural(len(results), 'slide')}",
        "labels": f"labels of {len(labels):,} of {plural(len(results), 'slide')}",
        "reports": f"reports of {plural(len(cases), 'case')}",
        "geojson": f"GeoJSON of {plural(counts['annotated'], 'slide')}",
    }
    remarks = {
        "Slides with no result from the model": counts["ungraded"],
        "Slides on which reviewers differ, left without a reviewed grade": counts["disputed"],
    }
    return [
        f"Wrote {', '.join(written[part] for part in config.parts)} to {config.out}.",
        *(f"{remark}: {count:,}." for remark, count in remarks.items() if count),
    ]


def _chosen_cases(worklist: Worklist, chosen: Sequence[str]) -> dict[str, list[Entry]]:
    cases: dict[str, list[Entry]] = {}
    for entry in worklist.entries:
        cases.setdefault(entry.listed.case, []).append(entry)
    if unknown := [case for case in chosen if case not in cases]:
        raise TsorError(f"There is no case {quoted(unknown)}. The cases are {quoted(cases)}.")
    return {case: cases[case] for case in chosen} or cases


def _slides(worklist: Worklist, entries: Sequence[Entry]) -> Iterator[ReportedSlide]:
    worklist.identify(entries)
    for entry in entries:
        problem, path = entry.missing, entry.listed.path
        if not problem and is_foreign(path):
            problem = f"Cannot open {path.name}: {how_to_convert(path)}."
        listed = replace(entry.listed, problem=problem)
        yield ReportedSlide(
            listed, worklist.result(entry), worklist.reviews(entry), entry.fingerprint
        )


def _result_row(slide: ReportedSlide, entry: Entry) -> dict[str, object]:
    listed, reviews = slide.listed, slide.reviews
    cells: dict[str, object] = {
        "path": None if entry.listed.problem else listed.path,
        "status": "failed" if listed.problem else "not graded",
        "reason": listed.problem,
        "fingerprint": entry.fingerprint,
        "format_version": tables.FORMAT_VERSION,
        **(tables.row(slide.result) if slide.result else {}),
        **{name: getattr(listed, name) for name in ("case", "site", "block", "part")},
        "slide": listed.name,
        "review": DISPUTED if reviews.is_disputed else "not reviewed",
        "review_notes": "\n".join(
            f"{one.reviewer}: {one.note}" for one in reviews.each if one.note
        ),
        "corrections": reviews.corrections.describe(),
    }
    cells.update({str(feature): reviews.feature(feature) for feature in FEATURES})
    if reviews.standing and not reviews.is_disputed:
        who, decision = reviews.standing
        cells |= {
            "review": decision.verdict,
            "reviewed_isup": decision.isup,
            "reviewed_gleason": decision.gleason,
            "reviewer": who,
            "reviewed_at": decision.at.isoformat(timespec="seconds"),
            "reviewed_against": decision.answer and decision.answer.model,
            "blind": "yes" if decision.is_independent else "no",
        }
    return cells


def _label_row(slide: ReportedSlide, entry: Entry, *, is_table: bool) -> dict[str, object] | None:
    """Return the slide's row of the label table, or None unless a person gave it a grade.

    A case stands in for a patient who is not named, so that no split parts its slides.
    """
    decision, listed = slide.reviews.settled, slide.listed
    if decision is None or decision.isup is None or entry.missing:
        return None
    return {
        "slide": listed.path,
        "isup": decision.isup,
        "gleason": decision.gleason,
        "patient": (listed.patient or listed.case) if is_table else None,
    }
