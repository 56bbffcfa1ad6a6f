"""Find the file that each row of a table names, and never another patient's in its place.

A file must have the name that is written, and then pass two rules:

1. The folders that the cell names are really there, unless the slides have plainly been moved.
2. The folders that the cell does not name are not another case's or patient's.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from napari_tsor.prostate.cohorts.folder_owners import (
    FolderOwners,
    Folders,
    WantedSlide,
    holds_id,
    is_code,
    is_kind_of_slide,
    plain,
)
from napari_tsor.prostate.cohorts.label_table import id_key
from napari_tsor.slides.files import SLIDE_SUFFIXES, find_slides, is_annotation_mask, slide_name
from napari_tsor.tables import quoted

_CHANGED_BY_EXCEL = re.compile(r"\d([.,]\d+)?e\+\d+|\d{4}-\d\d-\d\d|\d\d?-[a-z]{3}", re.IGNORECASE)
_GENERAL_FOLDER = re.compile(r"\w:|~|slides?|scans?|images?|wsis?|data|files|svs")
_MOST_SLIDES_OF_A_PATIENT = 50
_TCGA_FILE = re.compile(r"(((tcga-\w\w-\w{4})-(\d\d))[a-z])-\w\w-\w{3}(?=\.|$)")


@dataclass(frozen=True, slots=True)
class SlideMatch:
    """The files that fit a row, or the reason why none does."""

    files: tuple[Path, ...]
    """There are several if the row does not tell them apart."""
    why_none: str = ""


class SlideFolder:
    """The slide files below a folder, as the rows of one table name them."""

    def __init__(self, root: Path, rows: Sequence[WantedSlide]) -> None:
        self.root = root
        self._rows = rows
        self.files = [path for path in find_slides(root) if not is_annotation_mask(path)]
        self._roots = [_parts(str(path)) for path in (root.absolute(), root.resolve())]
        self._below = {path: _parts(self.relative(path))[:-1] for path in self.files}
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in self.files:
            for name in set(_names_of(path)):
                self._by_name[name].append(path)
        stems = (plain(slide_name(path)) for path in self.files)
        self._digits = min((len(stem) for stem in stems if stem.isdecimal()), default=0)
        self._table_has_zeros = any(re.fullmatch(r"0\d+", row.cell) for row in rows)

        whole = {(*root, *below) for root in self._roots for below in set(self._below.values())}
        self._present = {folders[start:] for folders in whole for start in range(len(folders))}
        self._written_slides: Counter[Folders] = Counter()
        self._written_owners: dict[Folders, set[str]] = defaultdict(set)
        for row in set(rows):
            written = _parts(row.cell)[:-1]
            for depth in range(1, len(written) + 1):
                self._written_slides[written[:depth]] += 1
                if row.owner:
                    self._written_owners[written[:depth]].add(row.owner)
        self._owners = FolderOwners(rows, set(self._below.values()), self._sole_files(rows))

    def relative(self, path: Path) -> str:
        """Return a file's path below the folder, for a message."""
        return "/".join(path.parts[len(self.root.parts) :])

    def find(self, row: WantedSlide) -> SlideMatch:
        """Return the files that fit a row of the table."""
        namesakes = self._namesakes(row.cell)
        placed = [path for path in namesakes if self._is_where_written(path, row)]
        allowed = [path for path in placed if not self._is_anothers(path, row)]
        if not allowed:
            return SlideMatch((), self._why_none(row, namesakes, placed))
        if len(placed) == 1:
            return SlideMatch((placed[0],))
        own = [path for path in allowed if self._owners.is_own(self._below[path], row)]
        return SlideMatch(_best_spelled(row.cell, own or placed))

    def _namesakes(self, cell: str) -> list[Path]:
        """Return the files that have the cell's name, in whatever folder."""
        name = "".join(_parts(cell)[-1:])
        if name in self._by_name:
            return self._by_name[name]
        if number := re.fullmatch(r"(0|[1-9]\d*)([.,]0+)?", plain(cell)):
            # Spreadsheets drop leading zeros, but from every number of a column.
            digits = 0 if self._table_has_zeros else self._digits
            return self._by_name.get(number[1].zfill(digits), [])
        return []

    def _sole_files(self, rows: Sequence[WantedSlide]) -> dict[WantedSlide, Folders]:
        """Return the folders of each uniquely named file that only one patient's rows ask for."""
        claims: dict[Path, list[WantedSlide]] = defaultdict(list)
        for row in rows:
            paths = self._namesakes(row.cell)
            if row.owner and len(paths) == 1:
                claims[paths[0]].append(row)
        return {
            claimants[0]: (*self._roots[0], *self._below[path])
            for path, claimants in claims.items()
            if len({row.owner for row in claimants}) == 1
        }

    def _is_where_written(self, path: Path, row: WantedSlide) -> bool:
        written, below = _parts(row.cell)[:-1], self._below[path]
        if any(_ends_with((*root, *below), written) for root in self._roots):
            return True
        return _ends_with(written, below) and self._was_moved(path, row)

    def _was_moved(self, path: Path, row: WantedSlide) -> bool:
        """Return whether the folders that the cell begins with are just where the root once was."""
        written, below = _parts(row.cell)[:-1], self._below[path]
        name, root = plain(path.name), self._roots[0]
        own = row.case or row.patient
        if any(self._owners.is_named_after(one, own) for one in (*root[-1:], *below, name)):
            return True
        if written in self._present:  # the folder is here, and the file is not in it
            return False
        old_root = written[: len(written) - len(below)]
        gone = [
            folder
            for folder in old_root
            if not (_GENERAL_FOLDER.fullmatch(folder) or folder in root or holds_id(name, folder))
        ]
        if any(map(self._owners.is_anyones, gone)):
            return False
        return (
            not gone
            or len(self._written_owners[old_root]) > 1
            or self._written_slides[old_root] > _MOST_SLIDES_OF_A_PATIENT
        )

    def _is_anothers(self, path: Path, row: WantedSlide) -> bool:
        """Return whether a folder that the cell does not name is another case's or patient's."""
        name = plain(path.name)
        if not row.owner or any(holds_id(name, plain(own)) for own in (row.case, row.patient)):
            return False
        written, root, below = _parts(row.cell)[:-1], self._roots[0], self._below[path]
        whole = (*root, *below)
        folders = [whole[:depth] for depth in range(max(len(root), 1), len(whole) + 1)]
        # The root may be a part of a case's folder, as in "S-0012/HE". "/home/smith" is not one.
        if len(root) > 1 and is_code(root[-2]) and len(root[-2]) > 4:
            folders.append(root[:-1])
        if any(self._owners.is_anothers(one, row) for one in folders if one[-1] not in written):
            return True
        if all(folder in written or is_kind_of_slide(folder) for folder in below):
            return False
        return self._owners.belongs_elsewhere(whole, row)

    @cached_property
    def _claimed(self) -> set[Path]:
        """The files that some row names rightly, and that must not be suggested for another."""
        return {
            path
            for row in self._rows
            for path in self._namesakes(row.cell)
            if self._is_where_written(path, row)
        }

    def _why_none(self, row: WantedSlide, namesakes: list[Path], placed: list[Path]) -> str:
        reason = f"the folder has no slide file named {quoted([row.cell])}"
        if placed:
            files = quoted(map(self.relative, placed), limit=3)
            return (
                f"{quoted([row.cell])} was found only in the folder of another case or patient "
                f"({files}); if that is the right file, write its folder too"
            )
        name = "".join(_parts(row.cell)[-1:])
        stem = slide_name(Path(name)) if name.endswith(SLIDE_SUFFIXES) else name
        similar = namesakes or self._by_name.get(stem) or self._by_name.get(id_key(stem))
        similar = [path for path in similar or () if path not in self._claimed]
        if similar:
            files = quoted(map(self.relative, similar), limit=3)
            return f"{reason}; if a similar one is meant ({files}), write it that way"
        if _CHANGED_BY_EXCEL.fullmatch(row.cell):
            return (
                f"{reason}; if Excel changed the name, format the column as Text and type it again"
            )
        return reason


def _parts(path: str) -> Folders:
    return tuple(filter(None, map(plain, re.split(r"[/\\]", path))))


def _names_of(path: Path) -> Iterator[str]:
    """Yield each name by which a cell can mean this file."""
    yield plain(path.name)
    stem = plain(slide_name(path))
    yield stem
    # The GDC names a file after the slide's barcode, which begins with its sample's and patient's.
    if barcode := _TCGA_FILE.match(stem):
        yield from barcode.group(0, 1, 2)
        if barcode[4] == "01":  # a patient's grade is that of the primary tumour
            yield barcode[3]


def _ends_with(whole: Folders, ending: Folders) -> bool:
    return not ending or whole[-len(ending) :] == ending


def _best_spelled(cell: str, paths: list[Path]) -> tuple[Path, ...]:
    """Return the files that are spelt as in the cell, letter case too, or else all of them."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", cell)[-1])
    exact = [
        path
        for path in paths
        if name in (unicodedata.normalize("NFC", one) for one in (path.name, slide_name(path)))
    ]
    return tuple(exact or paths)
