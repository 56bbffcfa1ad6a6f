import json
import shutil
from dataclasses import replace

import pytest
from made_up import MODEL, as_if_graded, made_up
from sklearn.metrics import cohen_kappa_score
from support import FIXTURES, read_rows

from napari_tsor.errors import TsorError
from napari_tsor.prostate.case_report.export import export_worklist
from napari_tsor.prostate.cohorts.cohort import load_cohort
from napari_tsor.prostate.config import ExportConfig
from napari_tsor.prostate.findings.answer import Answer, Grade
from napari_tsor.prostate.findings.corrections import Corrections, Length
from napari_tsor.prostate.inference import result_cache
from napari_tsor.prostate.review import worklist
from napari_tsor.prostate.review.agreement import describe_agreement
from napari_tsor.prostate.review.reviewer_view import ReviewerView, in_case_order
from napari_tsor.prostate.review.store import REVIEW_FILE, ReviewStore
from napari_tsor.prostate.review.wording import describe_decision
from napari_tsor.prostate.review.worklist import ChosenModel, Worklist

pytestmark = pytest.mark.usefixtures("own_home")


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    results = [
        made_up(folder / "clear.tiff", "000", sure=0.99),
        made_up(folder / "=low.tiff", "333", sure=0.6),
        made_up(folder / "sub/clear.tiff", "4444"),
        made_up(folder / "torn.tiff", "000", isup=2),
    ]
    made_up(folder / "waiting.tiff", "00")
    rows = [
        "./clear.tiff,A,left",
        "=low,A,right",
        "sub/clear,B,",
        "torn,B,",
        "waiting,B,",
        "lost,B,",
    ]
    (folder / "cases.csv").write_text("\n".join(["slide,case,site", *rows]))
    return folder, results


@pytest.fixture
def folder(originals, tmp_path):
    as_if_graded(*originals[1])
    return shutil.copytree(originals[0], tmp_path / "slides [é]")


def read(source, model=MODEL, **options):
    opened = Worklist(source, ChosenModel.of(model)).load()
    opened.identify(opened.entries)
    return ReviewerView(opened, "Test", **options)


def decide(reading, row, isup="accept", **more):
    entry = reading.worklist.entries[row]
    grade = reading.answer(entry) if isup == "accept" else Grade(isup=isup)
    reading.decide(entry, reading.reviews(entry), grade, accept=isup == "accept", **more)


def test_sorting_never_puts_an_unknown_among_the_negatives(folder):
    reading = read(folder / "cases.csv")

    def order(by):
        entries = sorted(in_case_order(reading.worklist), key=reading.sort_key(by))
        return [reading.worklist.entries.index(entry) for entry in entries]

    assert order("suspicion") == [2, 3, 1, 4, 5, 0]
    assert order("uncertainty") == [3, 1, 2, 0, 4, 5]
    reading.blind = True
    assert order("suspicion") == order("uncertainty") == list(range(6))


@pytest.mark.parametrize(("row", "blind"), [(3, False), (4, False), (0, True)])
def test_only_a_grade_on_screen_can_be_accepted(folder, row, blind):
    with pytest.raises(TsorError, match="no grade to accept"):
        decide(read(folder / "cases.csv", blind=blind), row)


def test_a_review_survives_a_move_a_new_name_and_another_model(folder, tmp_path, originals):
    decide(read(folder / "cases.csv"), 1)
    moved = folder.rename(tmp_path / "moved")
    (moved / "=low.tiff").rename(moved / "a.tiff")
    model = shutil.copytree(MODEL, tmp_path / "model")
    card = json.loads((model / "card.json").read_text())
    (model / "card.json").write_text(json.dumps({**card, "name": "Second"}))
    reading = read(moved, model)
    entry = reading.worklist.entries[0]
    assert reading.answer(entry) is None
    assert read(moved).worklist.result(entry).path == moved / "a.tiff"

    regraded = made_up(tmp_path / "x.tiff", "555")
    as_if_graded(replace(regraded, fingerprint=entry.fingerprint, model="Second"), model=model)
    reading = read(moved, model)
    assert reading.line(entry).grade == "Grade group 1 (3+3)"
    text = describe_decision(*reading.reviews(entry).standing, reading.answer(entry))
    assert text.endswith("At that time, the model 'Made up' said: Grade group 1 (3+3).")


def test_another_slide_under_the_same_name_inherits_nothing(folder, monkeypatch):
    decide(read(folder / "cases.csv"), 0)
    shutil.copy(folder / "waiting.tiff", folder / "clear.tiff")
    hashed, real = [], worklist.fingerprint
    monkeypatch.setattr(worklist, "fingerprint", lambda path: hashed.append(path) or real(path))
    reading = read(folder / "cases.csv")
    assert hashed == [folder / "clear.tiff"]
    assert reading.line(reading.worklist.entries[0]).state == "Not graded"


def test_a_damaged_cache_costs_only_time(folder, originals):
    decide(read(folder / "cases.csv"), 0)
    result_cache.cache_file().write_bytes(b"damaged" * 999)
    reading = read(folder / "cases.csv")
    states = [reading.line(entry).state for entry in reading.worklist.entries[:2]]
    assert states == ["Accepted", "Not graded"]
    as_if_graded(*originals[1])


def test_agreement_counts_first_blind_reads(tmp_path):
    own, model = [5, 0, 0, 1, 2, 2, 3, 5, 4, 1, 0], [5, 0, 1, 1, 2, 3, 3, 4, 4, 0, 0]
    for number in range(11):
        (tmp_path / f"{number:02}.svs").write_text(str(number))
    reading = read(tmp_path)
    for entry, isup in zip(reading.worklist.entries, model, strict=True):
        answer = Answer(isup=isup, model="m", key="k", status="graded")
        entry.checksum = entry.fingerprint
        reading.worklist.grading.answers[entry.checksum, ""] = answer
    reading.note_shown(reading.worklist.entries[0])
    reading.blind = True
    for row, isup in enumerate(own):
        decide(reading, row, isup)
    decide(reading, 1)
    assert describe_agreement(reading.worklist, "Test") == (
        "Blind, you and the model agreed on the grade in 6 of 10, and on cancer in 8. Quadratic "
        f"kappa {cohen_kappa_score(own[1:], model[1:], weights='quadratic'):.2f}. "
        "Not counted as blind, since shown beforehand: 1."
    )


def test_exports(folder, tmp_path):
    reading = read(folder / "cases.csv")
    decide(reading, 0, note="=SUM(A1)\nsecond line", features={"atypical_glands": True})
    decide(reading, 1)
    decide(reading, 2, 5, corrections=Corrections(lengths=[Length(at=(2000, 800), length_mm=9)]))
    decide(reading, 4, None)
    config = ExportConfig(source=folder / "cases.csv", out=tmp_path / "out", model=MODEL)
    assert "labels of 3 of 6 slides" in export_worklist(config)[0]

    rows = read_rows(config.out / "results.csv")
    assert [(row["status"], row["isup"], row["review"], row["reviewed_isup"]) for row in rows] == [
        ("graded", "0", "accepted", "0"),
        ("graded", "1", "accepted", "1"),
        ("graded", "4", "overridden", "5"),
        ("review", "2", "not reviewed", ""),
        ("not graded", "", "not gradable", ""),
        ("failed", "", "not reviewed", ""),
    ]
    assert rows[0]["review_notes"] == "Test: =SUM(A1)\nsecond line"
    assert (rows[0]["atypical_glands"], rows[0]["cribriform"]) == ("yes", "not assessed")
    assert (rows[2]["corrections"], rows[2]["length_mm"]) == ("1 corrected length", "9.0")
    assert rows[1]["slide"] == "'=low"
    assert (
        len(read_rows(config.out / "cores.csv")) == len(list(config.out.glob("*/*.geojson"))) == 4
    )
    reports = sorted(file.name for file in (config.out / "reports").iterdir())
    assert reports == ["A.html", "A.pdf", "B.html", "B.pdf"]
    with pytest.raises(TsorError, match="already exists"):
        export_worklist(config)

    cohort = load_cohort(folder, config.out / "labels.csv")
    assert not cohort.left_out
    assert [(one.path.parent.name, one.isup, one.patient, one.split) for one in cohort.slides] == [
        (folder.name, 0, "A", "train"),
        (folder.name, 1, "A", "train"),
        ("sub", 5, "B", "train"),
    ]


def test_labels_from_a_bare_folder_train_too(folder, tmp_path):
    decide(read(folder), 1, 0)
    export_worklist(ExportConfig(source=folder, out=tmp_path, parts=["labels"]))
    (case,) = load_cohort(folder, tmp_path / "labels.csv").slides
    assert (case.path, case.isup, case.patient) == (folder / "clear.tiff", 0, None)


def test_format_1_opens_whole(tmp_path):
    shutil.copy(FIXTURES / "review-format-1" / REVIEW_FILE, tmp_path)
    store = ReviewStore(tmp_path)
    reviews = store.of("0123456789abcdef0123456789abcdef")
    who, decision = reviews.standing
    assert (who, decision.describe(), decision.verdict) == (
        "Reader 1",
        "Grade group 3 (4+3)",
        "overridden",
    )
    assert (decision.answer.model, decision.answer.describe()) == ("Made up", "Grade group 2 (3+4)")
    assert reviews.by(who).note == "Fused glands, 腺"
    assert reviews.feature("cribriform") == "yes"
    assert reviews.corrections.lengths[0].length_mm == 9
    assert reviews.by("Reader 2").first_read.isup == 2
    assert reviews.is_disputed
    assert len(store.history(reviews.each[0].fingerprint)) == 3
