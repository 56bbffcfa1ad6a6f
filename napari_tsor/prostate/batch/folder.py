"""A folder of results: which of them still stand, and adding more.

Without `overwrite`, a run only adds. Each result is in the journal before any of its files is
written, so whatever a kill leaves undone is made again from there.
"""

import itertools
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from napari_tsor.errors import SlideError, TableError, TsorError
from napari_tsor.parallel import Place, run_each
from napari_tsor.progress import Listener, Notice
from napari_tsor.prostate.batch.journal import Journal, SlideRecord
from napari_tsor.prostate.batch.reports import REPORTS_FOLDER, Reports
from napari_tsor.prostate.batch.tables import CASE_COLUMNS, ResultTables
from napari_tsor.prostate.cohorts.case_table import CaseSlide
from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.inference.many_slides import GradedSlide
from napari_tsor.prostate.inference.result_cache import remember_result
from napari_tsor.prostate.model_card import ModelCard
from napari_tsor.prostate.outputs.slide_files import files_of
from napari_tsor.prostate.outputs.tables import GRADES_FILE, Cells, core_rows, row
from napari_tsor.read_ahead import THREADS
from napari_tsor.slides.files import slide_name
from napari_tsor.slides.identity import checksum, fingerprint
from napari_tsor.storage import prepare_output, remove_drafts, write_file
from napari_tsor.tables import quoted

_FILES = {"heatmap": ("heatmaps", ".jpg"), "annotations": ("annotations", ".geojson")}
_LONGEST_STEM = 200  # bytes, of the 255 that a file's name may have
_LOCK_WAIT_S = 2
_SAVE_EVERY_S = 10
_SAVING_SHARE = 0.02  # of the run's time, so that a long table is saved less often


@contextmanager
def open_results(
    folder: Path, paths: Sequence[Path], key: str, overwrite: bool, listener: Listener
) -> Iterator["Results"]:
    """Lock a results folder and yield its results.

    It refuses, before any work is done, if something would be replaced without `overwrite`.
    """
    journal = Journal(folder)
    ResultTables(folder, journal, overwrite=overwrite)  # first, so that a refusal leaves no trace
    prepare_output(folder / GRADES_FILE, overwrite=True)
    journal.folder.mkdir(exist_ok=True)
    try:
        held = FileLock(journal.folder / "lock").acquire(timeout=_LOCK_WAIT_S)
    except Timeout:
        raise TsorError(f"Another run is writing to {folder}.") from None
    with held:
        for name in ("", journal.folder.name, REPORTS_FOLDER, *(n for n, _ in _FILES.values())):
            remove_drafts(folder / name)
        results = Results(folder, paths, key, overwrite, listener)
        try:
            yield results
        finally:
            results.save_tables()


class Results:
    """The results in one folder, and what a run does to them."""

    def __init__(
        self, folder: Path, paths: Sequence[Path], key: str, overwrite: bool, listener: Listener
    ) -> None:
        self._folder, self._key, self._overwrite = folder, key, overwrite
        self._journal = Journal(folder)
        self._tables = ResultTables(folder, self._journal, overwrite=overwrite)
        self._reports = Reports(folder, self._journal, overwrite=overwrite)
        self._records = {record.name: record for record in self._journal.all(SlideRecord)}
        self._cases = {
            (name, record.fingerprint): _case_cells(record)
            for name, record in self._records.items()
        }
        self._places = {str(path): place for place, path in enumerate(paths)}
        self.standing: dict[Path, SlideRecord] = {}
        """The slides that need no grading, and where their results are."""
        self._outdated = self._compare(paths, listener)
        self._taken = {name.casefold() for one in self._records.values() for name in _files(one)}
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        self._save_at: float | None = None

    def add(self, outcome: GradedSlide, case: Cells) -> None:
        """Store a new result, with its files and its case."""
        self._begin()
        result = outcome.result
        # Another file under the same name may be another patient's slide.
        for known in (result.fingerprint, None):  # a slide that failed has no fingerprint
            case = case or self._cases.get((str(result.path), known), {})
        names = self._free_names(result.slide, list(outcome.files))
        self._store(result, {**names, **case}, outcome.files, self._key)
        if result.checksum and result.status != "failed":
            # So that a worklist opens with the night's results.
            remember_result(self._key, Corrections(), result)

    def reuse(self, path: Path, case: Cells) -> SlideResult:
        """Return a slide's earlier result, under the name and path that the slide has now."""
        record = self.standing[path]
        result = replace(self._journal.result(record), path=path, slide=slide_name(path))
        self._begin()
        case = case or self._cases[record.name, record.fingerprint]
        is_own = record.name == str(path)
        if has_moved := self._is_left_behind(record):
            self._journal.forget(self._records.pop(record.name))
        keeps_files = is_own or (has_moved and record.row["slide"] == result.slide)
        names = _names(record) if keeps_files else {}
        wanted = {"heatmap": result.attention, "annotations": result.findings}
        lacking = [
            column
            for column, source in wanted.items()
            if source and not (column in names and (self._folder / names[column]).exists())
        ]
        made = files_of(result) if lacking else {}
        files = {column: made[column] for column in lacking if column in made}
        names |= self._free_names(result.slide, [column for column in files if column not in names])
        if files or not is_own or not case.items() <= record.row.items():
            self._store(result, {**names, **case}, files, record.key)
        return result

    def detach_unlisted(self, slides: Sequence[CaseSlide], listener: Listener) -> None:
        """Take the case off each earlier result that the case's table no longer lists."""
        # Where a row's file is missing for now, the earlier result may well be that row's.
        cases = {slide.case for slide in slides} - {slide.case for slide in slides if slide.problem}
        for name, record in list(self._records.items()):
            if name in self._places or record.row.get("case") not in cases:
                continue
            cells = record.row | dict.fromkeys(CASE_COLUMNS, "")
            self._records[name] = record.model_copy(update={"row": cells})
            self._journal.save(self._records[name], self._journal.result(record))
            slide, case = record.row["slide"], record.row["case"]
            listener(
                Notice(f"The table no longer lists {slide} in case {case}. It has no case now.")
            )

    def write_reports(
        self, slides: Sequence[CaseSlide], card: ModelCard, listener: Listener
    ) -> None:
        self.save_tables()
        self._reports.write(slides, lambda path: self._records[str(path)], card, listener)

    def save_tables(self) -> None:
        """Write `grades.csv` and `cores.csv`, if this run has begun to change the folder."""
        if self._save_at is None:
            return
        start = time.monotonic()
        # Slides of earlier runs come first.
        order = sorted(self._records, key=lambda name: (self._places.get(name, -1), name))
        try:
            self._tables.save([self._records[name] for name in order])
        finally:
            now = time.monotonic()
            self._save_at = now + max(_SAVE_EVERY_S, (now - start) / _SAVING_SHARE)

    def _compare(self, paths: Sequence[Path], listener: Listener) -> list[SlideRecord]:
        """Fill `standing`, and return the results that this run replaces.

        The result of a slide that is not named stays, unless the slide has moved or had failed.
        """
        kept = [record for record in self._records.values() if not record.is_failure]
        current = {record.checksum: record for record in kept if record.key == self._key}
        others = [record for record in kept if record.key != self._key]
        named_others = [record for record in others if record.name in self._places]
        if not self._overwrite and (named_others or (others and not current)):
            cause = "another model, other settings or another version gave"
            raise self._refusal(cause, named_others or others)
        stage, changed, fingerprints = "Comparing with earlier results", [], set()
        contents = run_each(_content, paths if kept else (), Place(THREADS), stage, listener)
        for path, content in zip(paths, list(contents), strict=False):
            own = self._records.get(str(path))
            if own and own.is_failure:
                own = None
            if content is None:
                if own:
                    self.standing[path] = own
                    listener(Notice(f"{path} cannot be read now. Its earlier result is kept."))
                continue
            fingerprints.add(content.fingerprint)
            if own and own.key == self._key and own.checksum == content.checksum:
                self.standing[path] = own
            elif own:
                changed.append(own)
            elif content.checksum in current:
                self.standing[path] = current.pop(content.checksum)
        if changed and not self._overwrite:
            raise self._refusal("slide files have changed since they got", changed)
        gone = {record.name for record in changed}
        self.standing = {path: one for path, one in self.standing.items() if one.name not in gone}
        if self.standing:
            count = f"{len(self.standing):,} of {len(paths):,}"
            listener(Notice(f"Slides that keep their earlier result: {count}."))
        used = {record.name for record in self.standing.values()}
        outdated = changed + [
            record
            for name, record in self._records.items()
            if name not in used
            and (record.is_failure or record.fingerprint in fingerprints)
            and self._is_left_behind(record)
        ]
        replaced = {record.name for record in outdated}
        if staying := [record.row["slide"] for record in others if record.name not in replaced]:
            listener(
                Notice(
                    f"{len(staying):,} results in {GRADES_FILE} stay as another model, other "
                    f"settings or another version gave them ({quoted(staying, limit=3)}). Name "
                    "those slides too, to grade them again."
                )
            )
        return outdated

    def _is_left_behind(self, record: SlideRecord) -> bool:
        """Return whether a record's slide is neither named in this run nor still on disk."""
        return record.name not in self._places and not Path(record.name).exists()

    def _refusal(self, cause: str, records: Sequence[SlideRecord]) -> TsorError:
        names = quoted((record.row["slide"] for record in records), limit=3)
        return TsorError(
            f"{self._folder / GRADES_FILE} already exists, and {cause} {len(records):,} of its "
            f"results ({names}). Choose another folder, or pass --overwrite to redo what has "
            "changed; the results of other slides stay."
        )

    def _begin(self) -> None:
        """Remove the outdated results, once there is a first new one to take their place."""
        if self._save_at is not None:
            return
        self._save_at = 0
        if self._overwrite:
            self._reports.remove({record.name for record in self._outdated})
        for record in self._outdated:
            for name in _files(record):
                (self._folder / name).unlink(missing_ok=True)
                self._taken.discard(name.casefold())
            self._journal.forget(self._records.pop(record.name))

    def _store(
        self, result: SlideResult, cells: Cells, files: Mapping[str, bytes], key: str
    ) -> None:
        cells = row(result) | cells
        record = SlideRecord(
            name=str(result.path),
            key=key,
            checksum=result.checksum,
            row=cells,
            cores=core_rows(result),
        )
        self._journal.save(record, result)
        self._records[record.name] = record
        for column, content in files.items():
            write_file(self._folder / str(cells[column]), content)
        if time.monotonic() > (self._save_at or 0):
            with suppress(TableError):  # open in Excel, as a rule; the last save says so
                self.save_tables()

    def _free_names(self, slide: str, columns: Sequence[str]) -> dict[str, str]:
        """Return unused names for a slide's files, since slides can share a name."""
        stem = os.fsencode(slide)[:_LONGEST_STEM].decode(errors="ignore")
        while columns:
            number = next(self._numbers[stem.casefold()])
            numbered = stem if number == 1 else f"{stem}-{number}"
            names = {column: _name(column, numbered) for column in columns}
            if not any(map(self._is_taken, names.values())):
                self._taken.update(name.casefold() for name in names.values())
                return names
        return {}

    def _is_taken(self, name: str) -> bool:
        return name.casefold() in self._taken or (self._folder / name).exists()


def _case_cells(record: SlideRecord) -> Cells:
    return {column: record.row[column] for column in CASE_COLUMNS if column in record.row}


def _names(record: SlideRecord) -> dict[str, str]:
    """Return a record's file names, rebuilt so that none can point outside the folder."""
    named = {column: Path(record.row[column]).stem for column in _FILES if column in record.row}
    return {column: _name(column, stem) for column, stem in named.items()}


def _name(column: str, stem: str) -> str:
    folder, suffix = _FILES[column]
    return f"{folder}/{stem}{suffix}"


def _files(record: SlideRecord) -> list[str]:
    return list(_names(record).values())


class _Content(NamedTuple):
    fingerprint: str
    checksum: str


def _content(path: Path, listener: Listener) -> _Content | None:
    try:
        return _Content(fingerprint(path), checksum(path))
    except (OSError, SlideError):
        return None
