"""A reading is blind only if its reviewer has never been shown the answer."""

import shutil

import pytest
from made_up import MODEL, as_if_graded, made_up
from support import FIXTURES

from napari_tsor.prostate.case_report.export import export_worklist
from napari_tsor.prostate.case_report.write import ReportedSlide, write_case_report
from napari_tsor.prostate.config import ExportConfig
from napari_tsor.prostate.findings.answer import Grade
from napari_tsor.prostate.review.exposure import SEEN_FILE, Exposures, login_name
from napari_tsor.prostate.review.reviewer_view import ReviewerView
from napari_tsor.prostate.review.worklist import ChosenModel, Worklist
from napari_tsor.storage import data_dir

pytestmark = pytest.mark.usefixtures("own_home")


@pytest.fixture
def folder(tmp_path):
    as_if_graded(made_up(tmp_path / "slides/a.tiff", "33"))
    return tmp_path / "slides"


def opened(folder, who, model=MODEL, blind=False):
    worklist = Worklist(folder, model and ChosenModel.of(model)).load()
    worklist.identify(worklist.entries)
    return ReviewerView(worklist, who, blind), worklist.entries[0]


def look(folder, who, **options):
    reading, entry = opened(folder, who, **options)
    reading.note_shown(entry)
    return reading.worklist


def reads_blind(folder, who, model=MODEL):
    reading, entry = opened(folder, who, model, blind=True)
    reading.decide(entry, reading.reviews(entry), Grade(isup=0))
    return reading.reviews(entry).by(who).decision.is_independent


def test_it_follows_the_reviewer_and_the_slides_content(folder, tmp_path):
    look(folder, "Ann")
    look(folder, "Ben", blind=True)
    (other := tmp_path / "other").mkdir()
    shutil.copy(folder / "a.tiff", other / "renamed.tiff")
    assert not reads_blind(other, "ann", model=None)
    assert reads_blind(other, "Ben")


def test_a_colleagues_grade_gives_the_answer_away_too(folder):
    assert reads_blind(folder, "Ben", model=None)
    look(folder, "Ann", model=None)
    assert not reads_blind(folder, "Ann")


def test_it_travels_with_the_folder(folder, tmp_path, monkeypatch):
    look(folder, "Ann")
    opened(folder, "Ann")[0].worklist.catch_up()
    monkeypatch.setenv("TSOR_HOME", str(tmp_path / "another computer"))
    assert not reads_blind(folder, "Ann")
    assert reads_blind(folder, "Ben")


def test_looking_before_giving_a_name_counts(folder):
    look(folder, login_name())
    assert not reads_blind(folder, "Ann")


@pytest.mark.parametrize("reviewer", ["Ann", None])
def test_an_export_shows_the_answer(folder, tmp_path, reviewer):
    out, parts = tmp_path / "out", ["results"]
    export_worklist(
        ExportConfig(source=folder, out=out, model=MODEL, parts=parts, reviewer=reviewer)
    )
    assert not reads_blind(folder, "Ann")
    assert reads_blind(folder, "Ben") == bool(reviewer)


def test_a_report_shows_the_answer(folder, tmp_path):
    reading, entry = opened(folder, "Ann")
    slide = ReportedSlide(entry.listed, reading.worklist.result(entry))
    write_case_report(tmp_path, "case", [slide], None)
    assert not reads_blind(folder, "Ann")


def test_a_damaged_record_vouches_for_nothing_and_costs_no_decision(folder):
    data_dir().mkdir(parents=True)
    (data_dir() / SEEN_FILE).write_bytes(b"damaged" * 99)
    reading, entry = opened(folder, "Ann", blind=True)
    assert "is damaged" in reading.decide(entry, reading.reviews(entry), Grade(isup=0)).warning
    assert not reading.reviews(entry).settled.is_independent


def test_format_1_opens(tmp_path):
    shutil.copy(FIXTURES / "seen-format-1" / SEEN_FILE, tmp_path)
    seen = [Exposures(tmp_path).has_seen("0123456789abcdef" * 2, f"Reader {n}") for n in (1, 2)]
    assert seen == [True, False]
