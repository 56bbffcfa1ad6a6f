"""Tell which case or patient a folder belongs to, from its name and the slides in it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from napari_tsor.prostate.cohorts.label_table import id_key

Folders = tuple[str, ...]
"""The names of the folders along a path, each made `plain`."""

# A few mistaken rows can make one patient's folder seem shared. This many patients cannot.
_PATIENTS_OF_A_SURE_BATCH = 4
_DATE = re.compile(r"(19|20)\d\d([-_. ]?(0[1-9]|1[0-2])([-_. ]?[0-3]\d)?)?")
_KIND_OF_SLIDE = re.compile(r"h&?e|ihc|immuno\w*|re(scan|cut)s?|levels|deepers?")


@dataclass(frozen=True, slots=True)
class WantedSlide:
    """The slide cell of a row, and whose slide the row says it is."""

    cell: str
    case: str = ""
    patient: str = ""

    @property
    def owner(self) -> str:
        """The patient, or failing that the case, in a form that can be compared."""
        return id_key(self.patient or self.case)


class FolderOwners:
    """The cases and patients of one table, and the folders that are theirs.

    `folders` has the folders of every slide file. `sole_files` has, for each row whose name fits
    one file that no other patient's row asks for, the folders of that file.
    """

    def __init__(
        self,
        rows: Sequence[WantedSlide],
        folders: Iterable[Folders],
        sole_files: Mapping[WantedSlide, Folders],
    ) -> None:
        self._ids = {plain(one) for row in rows for one in (row.case, row.patient) if one}
        self._keys = set(map(id_key, self._ids))
        names = {name for path in folders for name in path}
        self._keys_of_folders = {key for name in names for key in _keys_in(name)}
        self._patients_in: dict[Folders, set[str]] = defaultdict(set)
        for row, path in sole_files.items():
            if not (self._has_folder(row.case) or self._has_folder(row.patient)):
                for depth in range(1, len(path) + 1):
                    self._patients_in[path[:depth]].add(row.owner)
        # If "2024-03" holds several patients, then "2024-04" is no patient's folder either.
        self._batch_forms = {
            _batch_form(path[-1])
            for path, patients in self._patients_in.items()
            if len(patients) > 1
        }

    def is_anyones(self, name: str) -> bool:
        """Return whether a folder is named after any case or patient of the table."""
        return not self._keys.isdisjoint(_keys_in(name))

    def is_named_after(self, name: str, owner: str) -> bool:
        """Return whether a folder or file is named after this case or patient."""
        own = plain(owner)
        # "7" may stand for "007", unless the table has that one too.
        is_same_number = id_key(own) == id_key(name) and name not in self._ids
        return bool(own) and (own == name or is_same_number or holds_id(name, own))

    def is_own(self, names: Iterable[str], row: WantedSlide) -> bool:
        """Return whether any of the names is that of the row's case or patient."""
        return any(
            self.is_named_after(name, owner) for name in names for owner in (row.case, row.patient)
        )

    def is_anothers(self, folder: Folders, row: WantedSlide) -> bool:
        """Return whether the last of these folders is named after another case or patient."""
        name = folder[-1]
        if self.is_own([name], row):
            return False
        is_batch = len(self._patients_in.get(folder, ())) >= _PATIENTS_OF_A_SURE_BATCH
        if is_batch and len(self._keys & _keys_in(name)) > 1:  # a range, such as "P001-P050"
            return False
        if self.is_anyones(name):
            return not (is_batch and name.isdecimal())  # batch "1" is not patient 1's
        if is_batch:
            return False
        return any(self._is_like_id(name, plain(own)) for own in (row.case, row.patient))

    def belongs_elsewhere(self, path: Folders, row: WantedSlide) -> bool:
        """Return whether the row has a folder of its own, and `path` is neither that nor shared."""
        if len(self._patients_in.get(path, ())) > 1:
            return False
        for owner in (row.case, row.patient):
            if self._has_folder(owner):
                return not any(self.is_named_after(name, owner) for name in path)
        return False

    def _has_folder(self, owner: str) -> bool:
        return bool(owner) and id_key(owner) in self._keys_of_folders

    def _is_like_id(self, name: str, own: str) -> bool:
        """Return whether `name` differs from an id in its numbers alone, as another id would."""
        if re.sub(r"\d+", "0", name) != re.sub(r"\d+", "0", own) or _numbers(name) == _numbers(own):
            return False
        is_same_length = _form(name) == _form(own)
        if not (is_same_length or is_code(own)):
            return False
        is_shared = _batch_form(name) in self._batch_forms
        if _DATE.fullmatch(name) and not _DATE.fullmatch(own):
            return not (is_shared or (own.isdecimal() and not is_same_length))
        # Ids run from 999 to 1000, so only a name of quite another length can be a batch's.
        return not (is_shared and abs(len(name) - len(own)) > 1)


def plain(text: str) -> str:
    """Return a name without differences of letter case, spacing or Unicode form."""
    # macOS stores an accent apart from its letter.
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def is_code(text: str) -> bool:
    """Return whether an id is too distinctive to turn up in a name by chance, as "12" would."""
    return bool(re.search(r"\d", text)) and (len(text) > 4 or not text.isdecimal())


def holds_id(name: str, owner: str) -> bool:
    """Return whether a distinctive id stands in a name as whole words."""
    return owner in name and owner in _ids_in(name)


@lru_cache(maxsize=4096)
def _ids_in(name: str) -> frozenset[str]:
    """Return the runs of whole words that could be an id, such as "s-12" in "s-12 rescan"."""
    words = list(re.finditer(r"[^\W_]+", name))
    runs = (name[one.start() : last.end()] for i, one in enumerate(words) for last in words[i:])
    return frozenset(filter(is_code, runs))


def _keys_in(name: str) -> frozenset[str]:
    return _ids_in(name) | {id_key(name)}


def _form(name: str) -> str:
    return re.sub(r"\d", "0", name)


def _batch_form(name: str) -> tuple[str, bool]:
    """Return what the names of one lab's batch folders have in common."""
    return _form(name), bool(_DATE.fullmatch(name))


def is_kind_of_slide(name: str) -> bool:
    """Return whether a folder is named for what its slides are, such as "IHC" or "rescans"."""
    return bool(_KIND_OF_SLIDE.fullmatch(name))


def _numbers(text: str) -> list[str]:
    return [number.lstrip("0") for number in re.findall(r"\d+", text)]
