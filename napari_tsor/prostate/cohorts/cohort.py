"""Join a label table to a folder of slides, and list every row that cannot be trusted."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import get_args

from napari_tsor.errors import SlideError, TableError
from napari_tsor.progress import Listener, ignore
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
from napari_tsor.prostate.cohorts.slide_folder import SlideFolder, WantedSlide
from napari_tsor.prostate.config import LabelColumns
from napari_tsor.prostate.gleason import GRADES, Gleason
from napari_tsor.slides.files import slide_name
from napari_tsor.slides.identity import fingerprint
from napari_tsor.tables import quoted

# From the least to the most held out.
SPLITS: tuple[Split, ...] = get_args(Split)


@dataclass(frozen=True)
class LabelledSlide:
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
    """Shared by one patient's slides and one core's sections, once the cohort has been split."""


@dataclass(frozen=True)
class Cohort:
    slides: tuple[LabelledSlide, ...]
    left_out: tuple[LeftOutRow, ...]
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    unlabelled: tuple[Path, ...] = ()
    note_rows: tuple[int, ...] = ()
    folder: Path = Path()
    """Where the slides and their masks lie."""
    table: Path = Path()
    patients: Mapping[str, str] = field(default_factory=dict)
    """By fingerprint, for the rows that are left out too."""

    def counts(self) -> str:
        lines = []
        for split in SPLITS:
            if counts := Counter(case.isup for case in self.slides if case.split == split):
                grades = ", ".join(f"ISUP {isup}: {counts[isup]:,}" for isup in GRADES)
                lines.append(f"Slides in {split}: {counts.total():,} ({grades})")
        if not self.slides:
            lines.append("No slide can be used.")
        if kinds := Counter(problem.kind for problem in self.left_out):
            reasons = ", ".join(f"{kind}: {count:,}" for kind, count in kinds.most_common())
            lines.append(f"Rows left out: {kinds.total():,} ({reasons})")
        return "\n".join(lines)

    def summary(self) -> str:
        used = "; ".join(f"{role}: {quoted(headers)}" for role, headers in self.columns.items())
        lines = [f"Columns used - {used}", self.counts()]
        if anonymous := sum(case.patient is None for case in self.slides):
            lines.append(f"Slides with no patient id, each taken as one patient: {anonymous:,}")
        if self.note_rows:
            numbers = ", ".join(map(str, self.note_rows[:10])) + ", ..." * (
                len(self.note_rows) > 10
            )
            lines.append(f"Rows read as notes: {numbers}")
        if self.unlabelled:
            names = quoted((path.name for path in self.unlabelled), limit=3)
            lines.append(f"Slide files with no label: {len(self.unlabelled):,} ({names})")
        return "\n".join(lines)

    def report(self, per_kind: int | None = 20) -> str:
        """The summary, then the rows left out, up to `per_kind` of each kind."""
        lines = [self.summary()]
        for kind in dict.fromkeys(problem.kind for problem in self.left_out):
            problems = [problem for problem in self.left_out if problem.kind == kind]
            shown = problems[:per_kind]
            lines.append(f"{kind.capitalize()} ({len(problems):,}):")
            lines += [f"  {problem.slide}: {problem.detail}" for problem in shown]
            if len(shown) < len(problems):
                lines.append(f"  and {len(problems) - len(shown):,} more; --check lists them all.")
        return "\n".join(lines)


@dataclass(slots=True)
class _Entry:
    """A row on its way to becoming a case or a problem."""

    label: Label
    problem: LeftOutRow | None
    files: tuple[Path, ...]
    why_missing: str
    content: str | None = None

    def leave_out(self, kind: str, reason: str) -> None:
        """The first problem found is the one that is listed."""
        detail = f"Row {self.label.row}: {reason}."
        self.problem = self.problem or LeftOutRow(self.label.slide, kind, detail)

    @property
    def identity(self) -> Hashable:
        if self.content or not self.label.slide:
            return self.content or self.label.row
        # With no file to compare, two patients' slides may just share a name.
        return slide_key(self.label.slide), id_key(self.label.patient or "")

    @property
    def rank(self) -> int:
        return SPLITS.index(self.label.split or "train")


def load_cohort(
    slides: Path,
    labels: Path | None,
    columns: LabelColumns = LabelColumns(),  # noqa: B008
    listener: Listener = ignore,
) -> Cohort:
    """Each usable slide once, in the table's order, and one problem for each row left out."""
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
    return Cohort(
        slides=tuple(_cases([entry for entry in entries if entry.label.row in kept], slides)),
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
    """The label table of PANDA or SICAPv2, given its folder or its folder of images."""
    for images, name in (("train_images", "train.csv"), ("images", "wsi_labels.xlsx")):
        root = slides.absolute().parent if slides.name == images else slides
        if (root / images).is_dir() and (root / name).is_file():
            return root / name
    return None


def _identify(entries: Sequence[_Entry], folder: SlideFolder) -> None:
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
    """Rows for one slide stand or fall together."""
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
        rows = "; ".join(map(_describe, labels[:4])) + "; ..." * (len(labels) > 4)
        reason = f"the same slide has different labels ({rows}); keep the right row"
    else:
        return
    for entry in group:
        entry.leave_out(CONTRADICTORY, reason)


def _describe(label: Label) -> str:
    grade = f"Gleason {label.gleason}" if label.gleason else f"ISUP {label.isup}"
    patient = f", patient {label.patient}" if label.patient else ""
    return f"row {label.row}: {quoted([label.slide])}, {grade}{patient}"


class Families:
    """Things that are linked, directly or through others, have the same leader."""

    def __init__(self) -> None:
        self._above: dict[Hashable, Hashable] = {}

    def join(self, one: Hashable, other: Hashable) -> None:
        self._above[self.leader(one)] = self.leader(other)

    def leader(self, item: Hashable) -> Hashable:
        while (above := self._above.get(item, item)) != item:
            self._above[item] = self._above.get(above, above)
            item = above
        return item


def _leave_out_leaks(entries: Sequence[_Entry]) -> None:
    """Rows linked by patient or content belong to the most held-out split among them.

    A row with a problem of its own still counts: once it is corrected, it will be tested on.
    """
    linked = Families()
    for entry in entries:
        if entry.label.patient:
            # A frozenset cannot be mistaken for a slide's identity.
            linked.join(entry.identity, frozenset([id_key(entry.label.patient)]))
    families = [linked.leader(entry.identity) for entry in entries]
    most_held_out: dict[Hashable, _Entry] = {}
    for family, entry in zip(families, entries, strict=True):
        if entry.rank > most_held_out.setdefault(family, entry).rank:
            most_held_out[family] = entry
    for family, entry in zip(families, entries, strict=True):
        if entry.rank < (other := most_held_out[family]).rank:
            shared = "slide" if entry.identity == other.identity else "patient"
            entry.leave_out(
                "split overlap",
                f"it is marked {entry.label.split}, but the same {shared} is marked "
                f"{other.label.split} in row {other.label.row} ({quoted([other.label.slide])})",
            )


def _keep_one(group: Iterable[_Entry]) -> int | None:
    """The row that stands for a slide: the first of those that say most about it."""
    usable = [entry for entry in group if not entry.problem]
    if not usable:
        return None
    best = max(usable, key=lambda entry: (bool(entry.label.patient), bool(entry.label.gleason)))
    for entry in usable:
        if entry.files[0] != best.files[0]:
            original = f"{quoted([best.label.slide])} in row {best.label.row}"
            entry.leave_out("duplicate slide", f"its file is a copy of {original}, which is used")
    return best.label.row


def _cases(entries: Sequence[_Entry], root: Path) -> Iterator[LabelledSlide]:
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
        name = name if names[name] == 1 else path.relative_to(root).as_posix()
        patient = label.patient and patients.setdefault(id_key(label.patient), label.patient)
        centre = label.centre and centres.setdefault(id_key(label.centre), label.centre)
        grades = (label.isup, label.gleason)
        yield LabelledSlide(name, path, entry.content, *grades, patient, label.split, centre)
