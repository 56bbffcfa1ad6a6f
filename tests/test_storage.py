"""Replacing a folder's files, and noticing that a slide has changed."""

import shutil

import numpy as np
import pytest
from support import change_between_samples

from napari_tsor import TsorError
from napari_tsor.slides import identity
from napari_tsor.storage import replacing_files


def write(folder, files, job="job", **options):
    with replacing_files(folder, job, **options) as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)


def read(folder):
    files = (file for file in folder.rglob("[!.]*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def test_only_the_jobs_own_unedited_files_are_removed(tmp_path):
    write(tmp_path, {"a": "old", "sub/b": "old", "sub/c": "old"})
    write(tmp_path, {"d": "other"}, job="other")
    (tmp_path / "sub/c").write_text("edited")
    (tmp_path / "sub/mine").write_text("mine")
    write(tmp_path, {"a": "new"})
    assert read(tmp_path) == {"a": "new", "sub/c": "edited", "sub/mine": "mine", "d": "other"}
    with pytest.raises(TsorError, match="already exists"):
        write(tmp_path, {"e": "new", "sub/mine": "new"}, overwrite=False)
    assert len(read(tmp_path)) == 4


@pytest.mark.parametrize("failing", range(6))
def test_a_move_that_fails_leaves_the_folder_as_it_was(tmp_path, monkeypatch, failing):
    write(tmp_path, before := {"a": "old", "sub/b": "old"})
    move, count = shutil.move, iter(range(99))

    def move_unless_locked(source, target):
        if next(count) == failing:
            raise PermissionError
        move(source, target)

    monkeypatch.setattr(shutil, "move", move_unless_locked)
    with pytest.raises(PermissionError):
        write(tmp_path, {"a": "new", "c": "new"})
    assert read(tmp_path) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == [".job-files.json", "a", "sub"]


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("part", ["slide.mrxs", "slide/Data0001.dat", "slide/Slidedat.ini"])
def test_the_checksum_sees_what_the_fingerprint_misses(tmp_path, monkeypatch, part, is_large):
    if is_large:
        monkeypatch.setattr(identity, "_LARGEST_READ_WHOLE", 1000)
    (tmp_path / "slide").mkdir()
    for name in ("slide.mrxs", part):
        (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(3_000_000))
    slide = tmp_path / "slide.mrxs"
    fingerprint, checksum = identity.fingerprint(slide), identity.checksum(slide)
    assert identity.checksum(slide) == checksum
    change_between_samples(tmp_path / part)
    assert identity.fingerprint(slide) == fingerprint
    assert identity.checksum(slide) != checksum


def test_the_fingerprint_is_the_one_that_stored_reviews_hold(tmp_path):
    (file := tmp_path / "slide.svs").write_bytes(np.random.default_rng(0).bytes(3_000_000))
    assert identity.fingerprint(file) == "d30a4be6995be7e31ad0d6bc0da00037"
