"""The folder that an export goes into. Only an earlier export's own files are ever replaced."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_tsor.errors import TsorError
from napari_tsor.prostate.config import ExportConfig, Part
from napari_tsor.prostate.outputs.tables import CORES_FILE
from napari_tsor.prostate.review.sharing import share_like_folder
from napari_tsor.storage import file_list_name, prepare_output, replacing_files, unedited_files

RESULTS_FILE, LABELS_FILE = "results.csv", "labels.csv"
_PLACES: dict[Part, tuple[str, ...]] = {
    "results": (RESULTS_FILE, CORES_FILE),
    "labels": (LABELS_FILE,),
    "reports": ("reports",),
    "geojson": ("annotations",),
}
_JOB = "export"


@contextmanager
def exporting(config: ExportConfig) -> Iterator[Path]:
    """Yield a draft folder, whose files move into `config.out` together once all are written."""
    out = config.out.absolute()
    places = [place for part in config.parts for place in _PLACES[part]]
    folders = [*reversed(out.parents), out, *(out / place for place in places)]
    new_folders = [folder for folder in folders if not folder.exists()]
    for place in places:
        prepare_output(out / place, overwrite=config.overwrite)
    earlier = set(unedited_files(out, _JOB))
    _refuse_to_replace(out, (place for place in places if (out / place).is_file()), earlier)
    with replacing_files(out, _JOB) as draft:
        yield draft
        names = {file.relative_to(draft).as_posix() for file in draft.rglob("*") if file.is_file()}
        _refuse_to_replace(out, sorted(names), earlier)
        # The parts and cases that were not asked for stay, and stay known as an export's own.
        kept = {
            name for name in earlier - names if config.cases or name.split("/")[0] not in places
        }
        for name in kept:
            (draft / name).parent.mkdir(exist_ok=True)
            shutil.copy2(out / name, draft / name)
    for path in [*new_folders, *(out / name for name in (*names, *kept, file_list_name(_JOB)))]:
        # In a sticky folder, such as /tmp, people may add files but not replace each other's.
        if path.exists() and not path.parent.stat().st_mode & stat.S_ISVTX:
            share_like_folder(path)


def _refuse_to_replace(out: Path, names: Iterable[str], earlier: set[str]) -> None:
    for name in names:
        if name not in earlier and os.path.lexists(out / name):
            raise TsorError(
                f"{out / name} is not known to come from an export, or has been edited since, so "
                "nothing was replaced. Move it away, or choose another folder."
            )
