import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest

from napari_tsor.prostate.findings.answer import Answer
from napari_tsor.prostate.review.database import ReviewFileError, UnreachableError
from napari_tsor.prostate.review.records import Decision, Review
from napari_tsor.prostate.review.store import REVIEW_FILE, ReviewStore

pytestmark = pytest.mark.usefixtures("own_home")

ANSWER = Answer(model="m", key="k", status="graded", isup=2, gleason="3+4", p_cancer=0.9)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "slides [é] #1 %20").mkdir()
    return tmp_path / "slides [é] #1 %20"


def decide(isup, **more):
    return Decision(isup=isup, at=datetime.now(UTC), answer=ANSWER, **more)


def edit(store, who="Ann", slide="f1", **changes):
    """As a window does: from what it last read."""
    seen = store.of(slide)
    mine = seen.by(who) or Review(fingerprint=slide, reviewer=who)
    return store.save(seen, mine.model_copy(update=changes))


def elsewhere(folder, monkeypatch, computer="other"):
    monkeypatch.setenv("TSOR_HOME", str(folder.parent / computer))
    return ReviewStore(folder)


def hamper(monkeypatch, below, pragma):
    """Make SQLite itself meet a fault in the files below a folder."""
    connect = sqlite3.connect

    def hampered(address, *arguments, **options):
        database = connect(address, *arguments, **options)
        if below.as_uri() in address:
            database.execute(f"PRAGMA {pragma}")
        return database

    monkeypatch.setattr(sqlite3, "connect", hampered)


def test_looking_leaves_no_file(folder):
    assert ReviewStore(folder).of("f1").standing is None
    assert not list(folder.iterdir())


def test_reviews_travel_with_the_folder_and_keep_their_history(folder, monkeypatch):
    store = ReviewStore(folder)
    edit(store, decision=decide(2, accepted=True), note="=1+1 <b>腺</b>")
    edit(store, decision=decide(3), features={"cribriform": True, "intraductal": False})
    moved = elsewhere(folder.rename(folder.with_name("moved")), monkeypatch)
    reviews = moved.of("f1")
    who, decision = reviews.standing
    assert (who, decision.isup, decision.verdict) == ("Ann", 3, "overridden")
    assert decision.answer == ANSWER
    assert reviews.by("Ann").note == "=1+1 <b>腺</b>"
    states = [reviews.feature(name) for name in ("cribriform", "intraductal", "atypical_glands")]
    assert states == ["yes", "no", "not assessed"]
    assert [review.decision.isup for review in moved.history("f1")] == [2, 3]
    with closing(sqlite3.connect(moved.shared.file)) as database:
        for change in ("DELETE FROM reviews", "UPDATE reviews SET review = ''"):
            with pytest.raises(sqlite3.IntegrityError, match="never changed"):
                database.execute(change)


def test_a_slide_opened_through_another_folder_has_its_reviews(folder):
    edit(ReviewStore(folder), decision=decide(4))
    assert ReviewStore(folder.parent).of("f1").settled.isup == 4


@pytest.mark.parametrize("second", ["Ann", "Ben"])
def test_a_second_window_replaces_a_decision_only_once_it_has_seen_it(folder, second):
    one, other = ReviewStore(folder), ReviewStore(folder)
    edit(one, decision=decide(2), note="first", features={"cribriform": True})
    saved = edit(other, second, decision=decide(5), note="second", features={"intraductal": True})
    assert "Ann recorded 'Grade group 2' in another window" in saved.clashes[0]
    reviews = ReviewStore(folder).of("f1")
    assert reviews.settled.isup == 2
    assert "\n".join(review.note for review in reviews.each) == "first\nsecond"
    assert reviews.feature("cribriform") == reviews.feature("intraductal") == "yes"

    assert not edit(other, second, decision=decide(5)).clashes
    one.refresh()
    assert one.of("f1").settled.isup == 5


def test_a_stale_window_does_not_undo_what_it_did_not_touch(folder):
    one = ReviewStore(folder)
    edit(one, decision=decide(2), note="a")
    other = ReviewStore(folder)
    edit(one, decision=decide(3), note="a b", features={"cribriform": True})
    saved = edit(other, note="a c", features={"cribriform": False})
    assert saved.clashes == ("'Cribriform growth' was changed in another window.",)
    review = other.of("f1").by("Ann")
    assert (review.decision.isup, review.note) == (3, "a b\nc")
    assert review.features == {"cribriform": True}


def test_a_blind_second_read_displaces_nothing(folder):
    store = ReviewStore(folder)
    edit(store, decision=decide(2))
    edit(store, "Ben", decision=decide(4, blind=True))
    assert store.of("f1").standing[0] == "Ann"
    assert store.of("f1").is_disputed
    assert store.of("f1").settled is None
    edit(store, decision=decide(3))
    assert store.of("f1").settled.isup == 3


def test_windows_that_write_at_once_lose_nothing(folder):
    def write(number):
        store = ReviewStore(folder)
        return [edit(store, slide=f"f{slide}", note=str(number)) for slide in range(5)]

    with ThreadPoolExecutor(4) as pool:
        assert not any(saved.warning for run in pool.map(write, range(4)) for saved in run)
    assert len(ReviewStore(folder).shared.ids()) == 20


KILLED = """
import os, sqlite3, sys
from pathlib import Path
from napari_tsor.prostate.review.records import Review
from napari_tsor.prostate.review.store import ReviewStore

class Dying(sqlite3.Connection):
    def execute(self, statement, *values):
        if statement == "COMMIT" and next(commits):  # between the two files
            os._exit(9)
        return super().execute(statement, *values)

commits, connect = iter(range(2)), sqlite3.connect
sqlite3.connect = lambda *arguments, **options: connect(*arguments, **options, factory=Dying)
store = ReviewStore(Path(sys.argv[1]))
store.save(store.of("f2"), Review(fingerprint="f2", reviewer="Ann", note="x" * 5_000_000))
"""


def test_a_window_killed_in_mid_write(folder, monkeypatch):
    edit(ReviewStore(folder), decision=decide(2))
    assert subprocess.run([sys.executable, "-c", KILLED, folder]).returncode == 9
    assert (folder / REVIEW_FILE).stat().st_size > 1_000_000  # half of it had reached the file
    assert len(ReviewStore(folder).of("f2").by("Ann").note) == 5_000_000
    store = elsewhere(folder, monkeypatch)
    assert store.of("f1").settled.isup == 2
    assert not store.of("f2").each
    assert not edit(store, slide="f2", note="again").warning


@pytest.mark.parametrize(
    ("pragma", "cause"), [("query_only = 1", "read-only"), ("max_page_count = 1", "disk is full")]
)
def test_a_folder_that_takes_no_writes(folder, monkeypatch, pragma, cause):
    edit(ReviewStore(folder), decision=decide(2))
    with monkeypatch.context() as patch:
        hamper(patch, folder, pragma)
        saved = edit(ReviewStore(folder), decision=decide(3), note="long " * 2000)
        assert saved.warning.startswith("Saved on this computer only.")
        assert cause in saved.warning
        assert ReviewStore(folder).of("f1").settled.isup == 3
    store = ReviewStore(folder)
    store.catch_up({"another slide"})
    assert len(store.shared.ids()) == 1
    store.catch_up({"f1"})
    assert elsewhere(folder, monkeypatch).of("f1").settled.isup == 3


def test_with_every_disk_full_nothing_passes_for_saved(folder, monkeypatch):
    store = ReviewStore(folder)
    edit(store, decision=decide(2))
    with monkeypatch.context() as patch:
        hamper(patch, folder.parent, "max_page_count = 1")
        with pytest.raises(UnreachableError, match=r"Not saved\. .* the disk is full"):
            edit(store, decision=decide(3), note="long " * 2000)
    assert store.of("f1").settled.isup == ReviewStore(folder).of("f1").settled.isup == 2


def test_a_folder_moved_while_it_is_open(folder):
    store = ReviewStore(folder)
    moved = folder.rename(folder.with_name("moved"))
    assert "has gone" in edit(store, decision=decide(2)).warning
    assert not folder.exists()
    assert ReviewStore(moved).of("f1").settled.isup == 2


def run_sql(statement):
    def spoil(file):
        with closing(sqlite3.connect(file, isolation_level=None)) as database:
            database.execute(statement)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:6000]), "is damaged"),
        (lambda file: file.write_bytes(b"not a database " * 99), "is damaged"),
        (run_sql("INSERT INTO reviews VALUES ('', 'f', '', '', '', '{')"), "is damaged"),
        (run_sql("PRAGMA application_id = 7"), "another program's"),
        (run_sql("PRAGMA user_version = 2"), "newer napari-tsor"),
    ],
)
def test_a_damaged_or_newer_file_is_left_alone(folder, monkeypatch, spoil, cause):
    edit(ReviewStore(folder), decision=decide(2))
    file = folder / REVIEW_FILE
    spoil(file)
    content = file.read_bytes()
    with pytest.raises(ReviewFileError, match=cause):
        ReviewStore(folder)
    assert file.read_bytes() == content

    file.rename(folder / "put aside")
    ReviewStore(folder).catch_up({"f1"})
    assert elsewhere(folder, monkeypatch).of("f1").settled.isup == 2
