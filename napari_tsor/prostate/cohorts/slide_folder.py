"""Find the file that each row of a table names, and never another patient's in its place."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from napari_tsor.prostate.cohorts.label_table import id_key
from napari_tsor.slides.files import SLIDE_SUFFIXES, find_slides, is_annotation_mask, slide_name
from napari_tsor.tables import quoted

_CHANGED_BY_EXCEL = re.compile(r"\d([.,]\d+)?e\+\d+|\d{4}-\d\d-\d\d|\d\d?-[a-z]{3}", re.IGNORECASE)
_ABSOLUTE = re.compile(r"[/\\~]|\w+:[/\\]")
_NOBODYS_FOLDER = re.compile(r"\w:|(\w+[ _])?(slides?|scans?|images?|wsis?|data|files|svs)")
_TCGA_FILE = re.compile(r"(((tcga-\w\w-\w{4})-(\d\d))[a-z])-\w\w-\w{3}(?=\.|$)")

Folders = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class WantedSlide:
    """The slide cell of a row, and whose slide the row says it is."""

    cell: str
    case: str = ""
    patient: str = ""


@dataclass(frozen=True, slots=True)
class SlideMatch:
    files: tuple[Path, ...]
    """Several if the row does not tell them apart."""
    why_none: str = ""


class SlideFolder:
    """The slide files below a folder, as the rows of one table name them."""

    def __init__(self, root: Path, rows: Sequence[WantedSlide]) -> None:
        self.root = root
        self.files = [path for path in find_slides(root) if not is_annotation_mask(path)]
        self._above = {_parts(str(path)) for path in (root.absolute(), root.resolve())}
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in self.files:
            for name in set(_names_of(path)):
                self._by_name[name].append(path)
        self._owners = _FolderOwners(rows)
        self._rows_by_folders: dict[Folders, list[WantedSlide]] = defaultdict(list)
        for row in rows:
            if row.cell:
                self._rows_by_folders[_parts(row.cell)[:-1]].append(row)
        stems = (_plain(slide_name(path)) for path in self.files)
        self._digits = min((len(stem) for stem in stems if stem.isdecimal()), default=0)
        self._table_has_zeros = any(re.fullmatch(r"0\d+", row.cell) for row in rows)
        self._batches = self._numbered_batches(rows)

    def relative(self, path: Path) -> str:
        return "/".join(path.parts[len(self.root.parts) :])

    def find(self, row: WantedSlide) -> SlideMatch:
        namesakes = self._namesakes(row.cell)
        placed = [path for path in namesakes if self._is_where_written(path, row)]
        allowed = [path for path in placed if not self._is_anothers(path, row)]
        if not allowed:
            return SlideMatch((), self._why_none(row, namesakes, placed))
        if len(placed) == 1:
            return SlideMatch((placed[0],))
        own = [path for path in allowed if self._owners.is_own(self._folders(path), row)]
        return SlideMatch(_best_spelled(row.cell, own or placed))

    def _namesakes(self, cell: str) -> list[Path]:
        name = "".join(_parts(cell)[-1:])
        if name in self._by_name:
            return self._by_name[name]
        if number := re.fullmatch(r"(0|[1-9]\d*)([.,]0+)?", _plain(cell)):
            # Spreadsheets drop leading zeros, but from every number of a column.
            digits = 0 if self._table_has_zeros else self._digits
            return self._by_name.get(number[1].zfill(digits), [])
        return []

    def _folders(self, path: Path) -> Folders:
        return _parts(self.relative(path))[:-1]

    def _is_where_written(self, path: Path, row: WantedSlide) -> bool:
        written = _parts(row.cell)[:-1]
        if not written:
            return True
        folders = self._folders(path)
        if any(_ends_with((*above, *folders), written) for above in self._above):
            return True
        return _ends_with(written, folders) and self._was_moved(path, row)

    def _was_moved(self, path: Path, row: WantedSlide) -> bool:
        """Whether the folders that the cell begins with are just where the root used to be."""
        written, kept = _parts(row.cell)[:-1], self._folders(path)
        gone = written[: len(written) - len(kept)]
        name = _plain(path.name)
        if self._owners.is_own((*kept, name), row) or _holds_id(name, gone[-1]):
            return True
        if any(above[-1:] == gone[-1:] for above in self._above):
            return True
        if any(map(self._owners.is_anyones, gone)):
            return False
        neighbours = self._rows_by_folders[written]
        if _NOBODYS_FOLDER.fullmatch(gone[-1]) or _has_several_owners(neighbours):
            return True
        is_tables_only_folder = len(self._rows_by_folders) == 1 and len(neighbours) > 1
        has_numbered_folder = any(re.search(r"\d", folder) for folder in kept)
        return bool(_ABSOLUTE.match(row.cell)) and (is_tables_only_folder or has_numbered_folder)

    def _is_anothers(self, path: Path, row: WantedSlide) -> bool:
        """Whether a folder that the cell does not name is another case's or patient's."""
        if not (row.case or row.patient):
            return False
        chosen = [above[-1] for above in self._above if above and not above[-1].isdecimal()]
        unwritten = {*chosen, *self._folders(path)} - {*_parts(row.cell)[:-1], *self._batches}
        if not any(self._owners.is_anothers(folder, row) for folder in unwritten):
            return False
        name = _plain(path.name)
        return not any(_holds_id(name, _plain(own)) for own in (row.case, row.patient))

    def _numbered_batches(self, rows: Sequence[WantedSlide]) -> set[str]:
        """Return the folders such as "1" that hold slides of many patients, not of patient 1."""
        claims: dict[Path, set[tuple[str, str]]] = defaultdict(set)
        for row in rows:
            if (row.case or row.patient) and len(paths := self._namesakes(row.cell)) == 1:
                claims[paths[0]].add((row.case, row.patient))
        owners: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for path, claimants in claims.items():
            if len(claimants) == 1:
                for folder in filter(str.isdecimal, self._folders(path)):
                    owners[folder].update(claimants)
        return {folder for folder, theirs in owners.items() if len(theirs) > 3}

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
        if similar := namesakes or self._by_name.get(stem) or self._by_name.get(id_key(stem)):
            files = quoted(map(self.relative, similar), limit=3)
            return f"{reason}; if a similar one is meant ({files}), write it that way"
        if _CHANGED_BY_EXCEL.fullmatch(row.cell):
            return (
                f"{reason}; if Excel changed the name, format the column as Text and type it again"
            )
        return reason


class _FolderOwners:
    """Tells which of a table's cases and patients a folder is named after."""

    def __init__(self, rows: Sequence[WantedSlide]) -> None:
        self._ids = [{_plain(row.case) for row in rows}, {_plain(row.patient) for row in rows}]
        self._keys = [set(map(id_key, ids)) for ids in self._ids]

    def is_anyones(self, folder: str) -> bool:
        return any(id_key(folder) in keys or keys & _ids_in(folder) for keys in self._keys)

    def is_own(self, names: Folders, row: WantedSlide) -> bool:
        return any(self._is_named_after(name, row) for name in names)

    def is_anothers(self, folder: str, row: WantedSlide) -> bool:
        if self._is_named_after(folder, row):
            return False
        for own, keys in zip((_plain(row.case), _plain(row.patient)), self._keys, strict=True):
            if own and (id_key(folder) in keys or keys & _ids_in(folder)):
                return True
            # "S-0012" is another case than "S-0099", whether or not the table lists it.
            if _is_code(own) and re.sub(r"\d+", "0", own) == re.sub(r"\d+", "0", folder):
                return _numbers(own) != _numbers(folder)
        return False

    def _is_named_after(self, name: str, row: WantedSlide) -> bool:
        for own, ids in zip((_plain(row.case), _plain(row.patient)), self._ids, strict=True):
            # "7" may stand for "007", unless the table has that one too.
            is_same_number = id_key(own) == id_key(name) and name not in ids
            if own and (own == name or is_same_number or _holds_id(name, own)):
                return True
        return False


def _plain(text: str) -> str:
    # Normalised, since macOS stores an accent apart from its letter.
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def _parts(path: str) -> Folders:
    return tuple(filter(None, map(_plain, re.split(r"[/\\]", path))))


def _names_of(path: Path) -> Iterator[str]:
    yield _plain(path.name)
    yield (stem := _plain(slide_name(path)))
    # The GDC names a file after the slide's barcode, which begins with its sample's and patient's.
    if barcode := _TCGA_FILE.match(stem):
        yield from barcode.group(0, 1, 2)
        if barcode[4] == "01":  # a patient's grade is that of the primary tumour
            yield barcode[3]


def _ends_with(whole: Folders, ending: Folders) -> bool:
    return not ending or whole[-len(ending) :] == ending


def _is_code(text: str) -> bool:
    """Whether an id is too distinctive to turn up in a name by chance, as "12" would."""
    return bool(re.search(r"\d", text)) and (len(text) > 4 or not text.isdecimal())


def _numbers(text: str) -> list[str]:
    return [number.lstrip("0") for number in re.findall(r"\d+", text)]


@lru_cache(maxsize=4096)
def _ids_in(name: str) -> frozenset[str]:
    """Return the runs of whole words that could be an id, such as "s-12" in "s-12 rescan"."""
    words = list(re.finditer(r"[^\W_]+", name))
    runs = (name[one.start() : last.end()] for i, one in enumerate(words) for last in words[i:])
    return frozenset(filter(_is_code, runs))


def _holds_id(name: str, owner: str) -> bool:
    return owner in name and owner in _ids_in(name)


def _has_several_owners(rows: Sequence[WantedSlide]) -> bool:
    owners = (id_key(row.patient or row.case) for row in rows if row.patient or row.case)
    first = next(owners, "")
    return any(owner != first for owner in owners)


def _best_spelled(cell: str, paths: list[Path]) -> tuple[Path, ...]:
    """Where only letter case tells files apart, the cell's spelling decides."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", cell)[-1])
    exact = [
        path
        for path in paths
        if name in (unicodedata.normalize("NFC", one) for one in (path.name, slide_name(path)))
    ]
    return tuple(exact or paths)
