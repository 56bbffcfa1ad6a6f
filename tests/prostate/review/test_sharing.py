"""Whoever may write to a folder may write to the files that the product keeps in it."""

import os
import sqlite3
import stat
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from napari_tsor.prostate.case_report.export import export_worklist
from napari_tsor.prostate.config import ExportConfig
from napari_tsor.prostate.review.exposure import SEEN_FILE
from napari_tsor.prostate.review.records import Review
from napari_tsor.prostate.review.store import REVIEW_FILE, ReviewStore

pytestmark = pytest.mark.usefixtures("own_home")

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="files inherit permissions there")
WHERE = "PRAGMA database_list"
LAB, ANN, BEN = 61000, 61001, 61002


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def note(folder, who):
    store = ReviewStore(folder)
    return store.save(store.of("f"), Review(fingerprint="f", reviewer=who, note=who)).warning


@pytest.mark.parametrize(
    ("of_folder", "of_file"), [(0o755, 0o644), (0o2770, 0o664), (0o777, 0o666)]
)
def test_files_follow_their_folder(tmp_path, of_folder, of_file):
    (folder := tmp_path / "slides").mkdir()
    (folder / "a.svs").write_text("a slide")
    folder.chmod(of_folder)
    note(folder, "Ann")
    exposures = ReviewStore(folder).exposures
    exposures.add(["f"], "Ann")
    exposures.share()
    export_worklist(ExportConfig(source=folder, out=folder / "new/export", parts=["labels"]))
    for name in (REVIEW_FILE, SEEN_FILE, "new/export/labels.csv"):
        assert mode(folder / name) == of_file
    assert mode(folder / "new/export") & 0o022 == of_folder & 0o022


@pytest.mark.parametrize(("before", "after"), [(0o644, 0o664), (0o666, 0o664), (0o444, 0o444)])
def test_opening_mends_an_existing_file_unless_it_is_locked(tmp_path, before, after):
    note(tmp_path, "Ann")
    tmp_path.chmod(0o770)
    (tmp_path / REVIEW_FILE).chmod(before)
    ReviewStore(tmp_path).catch_up({"f"})
    assert mode(tmp_path / REVIEW_FILE) == after


@pytest.fixture
def lab_folder():
    """A folder of a group that is neither user's own, and that new files do not inherit."""
    if os.geteuid():
        pytest.skip("only root can act as two users")
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        (folder := Path(name, "slides")).mkdir()
        os.chown(folder, 0, LAB)
        folder.chmod(0o770)
        yield folder


@contextmanager
def acting_as(user, folder, monkeypatch):
    monkeypatch.setenv("TSOR_HOME", str(folder.parent / str(user)))
    groups, group = os.getgroups(), os.getgid()
    os.setgroups([LAB])
    os.setresgid(user, user, group)
    os.setresuid(user, user, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(group, group, group)
        os.setgroups(groups)


@pytest.mark.skipif(sys.platform != "linux", reason="needs setresuid")
@pytest.mark.parametrize("is_old", [False, True])
def test_two_users_write_to_one_file(lab_folder, monkeypatch, is_old):
    file, journals = lab_folder / REVIEW_FILE, set()

    class Watched(sqlite3.Connection):
        def execute(self, statement, *values):
            if statement == "COMMIT" and super().execute(WHERE).fetchone()[2] == str(file):
                journal = Path(f"{file}-journal")
                journals.add((journal.stat().st_gid, mode(journal)))
            return super().execute(statement, *values)

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Watched))
    with acting_as(ANN, lab_folder, monkeypatch):
        assert not note(lab_folder, "Ann")
    if is_old:
        os.chown(file, ANN, ANN)
        file.chmod(0o644)
    for user, name in ((BEN, "Ben"), (ANN, "Ann again")):
        with acting_as(user, lab_folder, monkeypatch):
            assert not note(lab_folder, name)
    notes = [review.note for review in ReviewStore(lab_folder).shared.history("f")]
    assert notes == ["Ann", "Ben", "Ann again"]
    assert journals == {(file.stat().st_gid, mode(file))} == {(LAB, 0o664)}
    assert list(lab_folder.iterdir()) == [file]
