"""A batch's case reports. One is written again only if its case has changed."""

import hashlib
from collections.abc import Callable, Sequence, Set
from pathlib import Path

from napari_tsor.errors import TsorError, slide_fault
from napari_tsor.progress import Listener, Progress
from napari_tsor.prostate.batch.journal import Journal, ReportRecord, SlideRecord
from napari_tsor.prostate.cohorts.case_table import CaseSlide, by_case
from napari_tsor.prostate.model_card import ModelCard
from napari_tsor.tables import quoted

REPORTS_FOLDER = "reports"
_KINDS = (".html", ".pdf")


class Reports:
    """The case reports in one results folder."""

    def __init__(self, results: Path, journal: Journal, *, overwrite: bool) -> None:
        self._folder, self._journal, self._overwrite = results / REPORTS_FOLDER, journal, overwrite
        self._records = {record.name: record for record in journal.all(ReportRecord)}

    def write(
        self,
        slides: Sequence[CaseSlide],
        stored: Callable[[Path], SlideRecord],
        card: ModelCard,
        listener: Listener,
    ) -> None:
        """Write each case's report that is missing or outdated."""
        from napari_tsor.prostate.case_report import write  # its libraries are slow to load

        cases = by_case(slides)
        stems = write.report_names(cases)
        wanted = {stems[case]: _record(stems[case], own, stored) for case, own in cases.items()}
        paths = {str(slide.path) for slide in slides}
        outdated = [
            record
            for stem, record in self._records.items()
            if (
                record.signature != wanted[stem].signature
                if stem in wanted
                else not paths.isdisjoint(record.slides)
            )
        ]
        if not self._overwrite:
            strangers = (stem for stem in wanted if stem not in self._records)
            self._refuse_if_any([*strangers, *(record.name for record in outdated)])
        for record in outdated:
            self._remove(record)
        failures = {}
        for done, (stem, own) in enumerate(zip(wanted, cases.values(), strict=True)):
            if stem not in self._records:
                self._delete_files(stem)  # or a kill would leave them passing for the new ones
            if self._records.get(stem) != wanted[stem]:
                self._journal.save(wanted[stem])
            if all(file.exists() for file in self._files(stem)):
                continue
            listener(Progress("Writing case reports", done, len(cases)))
            results = (self._journal.result(stored(slide.path)) for slide in own)
            reported = list(map(write.ReportedSlide, own, results))
            try:
                write.write_case_report(self._folder, stem, reported, card)
            except Exception as error:
                failures[stem] = slide_fault(error)
        if failures:
            raise TsorError(
                f"The slides are graded, but there is no report for {quoted(failures, limit=3)}. "
                f"{next(iter(failures.values()))}"
            )

    def remove(self, slides: Set[str]) -> None:
        """Delete the reports on these slides, so that none outlasts the result that it states."""
        for record in [r for r in self._records.values() if not slides.isdisjoint(r.slides)]:
            self._remove(record)

    def _refuse_if_any(self, stems: Sequence[str]) -> None:
        if taken := [stem for stem in stems if any(file.exists() for file in self._files(stem))]:
            raise TsorError(
                f"The slides are graded, but {self._folder} already holds other reports for "
                f"{quoted(taken, limit=3)}. Move those away, or pass --overwrite; no slide is "
                "graded again."
            )

    def _remove(self, record: ReportRecord) -> None:
        self._delete_files(record.name)
        self._journal.forget(self._records.pop(record.name))

    def _delete_files(self, stem: str) -> None:
        for file in self._files(stem):
            file.unlink(missing_ok=True)

    def _files(self, stem: str) -> list[Path]:
        return [self._folder / Path(stem + kind).name for kind in _KINDS]


def _record(
    stem: str, slides: Sequence[CaseSlide], stored: Callable[[Path], SlideRecord]
) -> ReportRecord:
    """Return a report's record. Its signature has no paths, so it outlasts a move of the slides."""
    facts = []
    for slide in slides:
        graded = stored(slide.path)
        listed = (slide.name, slide.case, slide.part, slide.site, slide.block, slide.patient)
        facts.append((*listed, graded.key, graded.checksum, graded.row["status"]))
    signature = hashlib.sha256(ascii(facts).encode()).hexdigest()
    return ReportRecord(name=stem, slides=[str(one.path) for one in slides], signature=signature)
