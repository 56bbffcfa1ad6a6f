"""Join a label table to a folder of slides, and list every row that cannot be trusted."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import get_args

from napari_tsor.errors import SlideError, TableError
from napari_tsor.progress import Listener, ignore
from napari_tsor.prostate.cohorts.folder_owners import WantedSlide
from napari_tsor.prostate.cohorts.label_table import (
    CONTRADICTORY,
    Label,
    LeftOutRow,
    Split,
    id_key,
    read_labels,
    slide_key,
)
from napari_tsor.prostate.cohorts.sicap import whole_slides
from napari_tsor.prostate.cohorts.slide_folder import SlideFolder
from napari_tsor.prostate.config import LabelColumns
from napari_tsor.prostate.gleason import GRADES, Gleason
from napari_tsor.slides.files import slide_name
from napari_tsor.slides.identity import fingerprint
from napari_tsor.tables import quoted

# From the least to the most held out.
SPLITS: tuple[Split, ...] = get_args(Split)


@dataclass(frozen=True)
class LabelledSlide:
    """A slide file with its grade, its patient and its split."""

    name: str
    """The file's name without its extension, or its path in the folder if others share it."""
    path: Path
    fingerprint: str
    isup: int
    gleason: Gleason | None
    patient: str | None
    split: Split
    centre: str | None = None
    group: str = ""
    """The name that one patient's slides and one core's sections share. Splitting sets it."""


@dataclass(frozen=True)
class Cohort:
    """The usable slides of a label table, and the rows that were left out."""

    slides: tuple[LabelledSlide, ...]
    left_out: tuple[LeftOutRow, ...]
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The headers that were used for each role."""
    unlabelled: tuple[Path, ...] = ()
    """The slide files that no row names."""
    note_rows: tuple[int, ...] = ()
    """The numbers of the rows that were read as notes."""
    folder: Path = Path()
    """The folder that holds the slides and their masks."""
    table: Path = Path()
    patients: Mapping[str, str] = field(default_factory=dict)
    """The patient of each slide's fingerprint, including the slides that are left out."""

    def counts(self) -> str:
        """Describe how many slides each split and grade has, and how many rows are left out."""
        lines = []
        for split in SPLITS:
            if counts := Counter(one.isup for one in self.slides if one.split == split):
                grades = ", ".join(f"ISUP {isup}: {counts[isup]:,}" for isup in GRADES)
                lines.append(f"Slides in {split}: {counts.total():,} ({grades})")
        if not self.slides:
            lines.append("No slide can be used.")
        if kinds := Counter(row.kind for row in self.left_out):
            reasons = ", ".join(f"{kind}: {count:,}" for kind, count in kinds.most_common())
            lines.append(f"Rows left out: {kinds.total():,} ({reasons})")
        return "\n".join(lines)

    def summary(self) -> str:
        """Describe the columns used, the counts, and what was passed over."""
        used = "; ".join(f"{role}: {quoted(headers)}" for role, headers in self.columns.items())
        lines = [f"Columns used - {used}", self.counts()]
        if anonymous := sum(slide.patient is None for slide in self.slides):
            lines.append(f"Slides with no patient id, each taken as one patient: {anonymous:,}")
        if self.note_rows:
            numbers = ", ".join(map(str, self.note_rows[:10]))
            if len(self.note_rows) > 10:
                numbers += ", ..."
            lines.append(f"Rows read as notes: {numbers}")
        if self.unlabelled:
            names = quoted((path.name for path in self.unlabelled), limit=3)
            lines.append(f"Slide files with no label: {len(self.unlabelled):,} ({names})")
        return "\n".join(lines)

    def report(self, per_kind: int | None = 20) -> str:
        """Return the summary, then the rows left out, up to `per_kind` of each kind."""
        lines = [self.summary()]
        for kind in dict.fromkeys(row.kind for row in self.left_out):
            rows = [row for row in self.left_out if row.kind == kind]
            shown = rows[:per_kind]
            lines.append(f"{kind.capitalize()} ({len(rows):,}):")
            lines += [f"  {row.slide}: {row.detail}" for row in shown]
            if len(shown) < len(rows):
                lines.append(f"  and {len(rows) - len(shown):,} more; --check lists them all.")
        return "\n".join(lines)


@dataclass(slots=True)
class _Entry:
    """A row with its files, while it is being checked."""

    label: Label
    problem: LeftOutRow | None
    files: tuple[Path, ...]
    why_missing: str
    content: str | None = None
    """The fingerprint of the row's file, if it has exactly one that can be read."""

    def leave_out(self, kind: str, reason: str) -> None:
        """Leave the row out. If there are several reasons, the first one found is listed."""
        detail = f"Row {self.label.row}: {reason}."
        self.problem = self.problem or LeftOutRow(self.label.slide, kind, detail)

    @property
    def identity(self) -> Hashable:
        """A value that the rows of one slide share."""
        if self.content:
            return self.content
        if not self.label.slide:
            return self.label.row
        # With no file to compare, two patients' slides may just share a name.
        return slide_key(self.label.slide), id_key(self.label.patient or "")

    @property
    def rank(self) -> int:
        """How held out the row's split is."""
        return SPLITS.index(self.label.split or "train")


def load_cohort(
    slides: Path,
    labels: Path | None,
    columns: LabelColumns = LabelColumns(),  # noqa: B008
    listener: Listener = ignore,
) -> Cohort:
    """Return each usable slide once, in the table's order, and a reason for each row left out."""
    if not slides.is_dir():
        raise SlideError(f"{slides} is not a folder. Choose the folder that holds the slides.")
    labels = labels or own_table(slides)
    if labels is None:
        raise TableError(f"{slides} is not PANDA or SICAPv2, so it needs a label table (--labels).")
    table = read_labels(labels, columns)
    slides = whole_slides(slides, listener)
    wanted = [WantedSlide(one.slide, one.case or "", one.patient or "") for one in table.labels]
    folder = SlideFolder(slides, wanted)
    entries = [
        _Entry(label, label.problem, found.files, found.why_none)
        for label, found in zip(table.labels, map(folder.find, wanted), strict=True)
    ]
    _identify(entries, folder)
    same_slide: dict[Hashable, list[_Entry]] = defaultdict(list)
    for entry in entries:
        same_slide[entry.identity].append(entry)
    for group in same_slide.values():
        if len(group) > 1:
            _leave_out_contradictions(group)
    for entry in entries:
        if not entry.files:
            entry.leave_out("missing slide", entry.why_missing)
    _leave_out_leaks(entries)
    kept = {_keep_one(group) for group in same_slide.values()}
    named = {path for entry in entries for path in entry.files}
    usable = [entry for entry in entries if entry.label.row in kept]
    return Cohort(
        slides=tuple(_labelled_slides(usable, slides)),
        left_out=tuple(entry.problem for entry in entries if entry.problem),
        columns=table.columns,
        unlabelled=tuple(path for path in folder.files if path not in named),
        note_rows=table.note_rows,
        folder=slides,
        table=labels,
        patients={
            entry.content: id_key(entry.label.patient)
            for entry in entries
            if entry.content and entry.label.patient
        },
    )


def own_table(slides: Path) -> Path | None:
    """Return the label table of PANDA or SICAPv2, given its folder or its folder of images."""
    for images, name in (("train_images", "train.csv"), ("images", "wsi_labels.xlsx")):
        root = slides.absolute().parent if slides.name == images else slides
        if (root / images).is_dir() and (root / name).is_file():
            return root / name
    return None


def _identify(entries: Sequence[_Entry], folder: SlideFolder) -> None:
    """Fingerprint each row's file, and leave out the rows with unreadable or several files."""
    paths = list({path for entry in entries for path in entry.files})
    # Slides often lie on a network drive, where reading several at once hides the wait.
    with ThreadPool(8) as pool:
        contents = dict(zip(paths, pool.imap(_content, paths, chunksize=16), strict=True))
    for entry in entries:
        entry_contents = {contents[path] for path in entry.files}
        if len(entry_contents) == 1 and None not in entry_contents:
            entry.content = contents[entry.files[0]]
        elif entry.files:
            files = quoted(map(folder.relative, entry.files), limit=3)
            if len(entry_contents) == 1:
                entry.leave_out("unreadable slide", f"{files} is empty or cannot be opened")
            else:
                fix = "write the folder and the extension too"
                entry.leave_out("ambiguous slide", f"several files fit ({files}); {fix}")


def _content(path: Path) -> str | None:
    try:
        return fingerprint(path) if path.stat().st_size else None
    except OSError:
        return None


def _leave_out_contradictions(group: Sequence[_Entry]) -> None:
    """Leave out all the rows of one slide if they disagree, or if one of them is faulty."""
    labels = [entry.label for entry in group]
    faulty = next((label for label in labels if label.problem), None)
    differs = (
        len({label.isup for label in labels}) > 1
        or len({label.gleason for label in labels if label.gleason}) > 1
    )
    # Copies of a file may well be filed under two patients; one file may not.
    owners = {(one.files, id_key(one.label.patient)) for one in group if one.label.patient}
    if faulty:
        reason = f"the same slide is in row {faulty.row}, which needs correcting first"
    elif differs or len(owners) > len({name for name, _ in owners}):
        rows = "; ".join(map(_describe, labels[:4]))
        if len(labels) > 4:
            rows += "; ..."
        reason = f"the same slide has different labels ({rows}); keep the right row"
    else:
        return
    for entry in group:
        entry.leave_out(CONTRADICTORY, reason)


def _describe(label: Label) -> str:
    grade = f"Gleason {label.gleason}" if label.gleason else f"ISUP {label.isup}"
    patient = f", patient {label.patient}" if label.patient else ""
    return f"row {label.row}: {quoted([label.slide])}, {grade}{patient}"


def _leave_out_leaks(entries: Sequence[_Entry]) -> None:
    """Leave out each row whose patient or file is also in a more held-out split.

    A row with a problem of its own still counts: once it is corrected, it will be tested on.
    """
    from scipy.cluster.hierarchy import DisjointSet  # slow to load

    linked = DisjointSet(entry.identity for entry in entries)
    first_of_patient: dict[str, _Entry] = {}
    for entry in entries:
        if entry.label.patient:
            first = first_of_patient.setdefault(id_key(entry.label.patient), entry)
            linked.merge(first.identity, entry.identity)
    families = [linked[entry.identity] for entry in entries]
    most_held_out: dict[Hashable, _Entry] = {}
    for family, entry in zip(families, entries, strict=True):
        if entry.rank > most_held_out.setdefault(family, entry).rank:
            most_held_out[family] = entry
    for family, entry in zip(families, entries, strict=True):
        other = most_held_out[family]
        if entry.rank < other.rank:
            shared = "slide" if entry.identity == other.identity else "patient"
            entry.leave_out(
                "split overlap",
                f"it is marked {entry.label.split}, but the same {shared} is marked "
                f"{other.label.split} in row {other.label.row} ({quoted([other.label.slide])})",
            )


def _keep_one(group: Iterable[_Entry]) -> int | None:
    """Return the number of the row that says most about a slide, and leave out the copies."""
    usable = [entry for entry in group if not entry.problem]
    if not usable:
        return None
    best = max(usable, key=lambda entry: (bool(entry.label.patient), bool(entry.label.gleason)))
    for entry in usable:
        if entry.files[0] != best.files[0]:
            original = f"{quoted([best.label.slide])} in row {best.label.row}"
            entry.leave_out("duplicate slide", f"its file is a copy of {original}, which is used")
    return best.label.row


def _labelled_slides(entries: Sequence[_Entry], root: Path) -> Iterator[LabelledSlide]:
    names = Counter(slide_name(entry.files[0]) for entry in entries)
    # One spelling for each patient and centre, so that callers can group by them.
    patients: dict[str, str] = {}
    centres: dict[str, str] = {}
    for entry in entries:
        label, path = entry.label, entry.files[0]
        assert entry.content
        assert label.split
        assert label.isup is not None
        name = slide_name(path)
        if names[name] > 1:
            name = path.relative_to(root).as_posix()
        patient = label.patient and patients.setdefault(id_key(label.patient), label.patient)
        centre = label.centre and centres.setdefault(id_key(label.centre), label.centre)
        grades = (label.isup, label.gleason)
        yield LabelledSlide(name, path, entry.content, *grades, patient, label.split, centre)
