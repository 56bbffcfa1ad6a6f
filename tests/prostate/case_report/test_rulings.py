"""What the exports state once a reviewer has decided."""

import json
from dataclasses import replace

import pytest
from made_up import MODEL, as_if_graded, made_up
from support import read_rows

from napari_tsor.errors import TsorError
from napari_tsor.prostate.case_report import sections, write
from napari_tsor.prostate.case_report.export import export_worklist
from napari_tsor.prostate.case_report.totals import ReportedSlide
from napari_tsor.prostate.config import ExportConfig
from napari_tsor.prostate.findings.answer import Grade
from napari_tsor.prostate.review.reviewer_view import ReviewerView
from napari_tsor.prostate.review.worklist import ChosenModel, Worklist

pytestmark = pytest.mark.usefixtures("own_home")

TABLES = ("results", "labels", "geojson")


def reviewed(folder, *slides):
    """Each slide is its cores and the reviewer's grade."""
    as_if_graded(*(made_up(folder / f"s{n}.tiff", *cores) for n, (cores, _) in enumerate(slides)))
    worklist = Worklist(folder, ChosenModel.of(MODEL)).load()
    worklist.identify(worklist.entries)
    for entry, (_, grade) in zip(worklist.entries, slides, strict=True):
        ReviewerView(worklist, "Ann").decide(entry, worklist.reviews(entry), grade)
    return [
        ReportedSlide(entry.listed, worklist.result(entry), worklist.reviews(entry))
        for entry in worklist.entries
    ]


def export(tmp_path, **options):
    options = {"parts": TABLES, **options}
    export_worklist(
        ExportConfig(source=tmp_path / "in", out=tmp_path / "out", model=MODEL, **options)
    )
    return tmp_path / "out"


def test_a_grade_group_alone_is_not_given_the_models_score(tmp_path):
    slides = reviewed(tmp_path / "in", (["3335", "000"], Grade(isup=4)))
    _, own, model = zip(*sections.summary(slides).table[1:], strict=True)
    assert model[2:4] == ("Grade group 4 (3+5)",) * 2
    assert own[1:4] == ("1 of 2", "Grade group 4", "Grade group 4")
    assert own[4] == model[4]
    out = export(tmp_path)
    cores = [(row["gleason"], row["isup"]) for row in read_rows(out / "cores.csv")]
    assert cores == [("", "4"), ("0+0", "0")]
    for name in ("labels.csv", "annotations/s0.geojson"):
        assert "3+5" not in (out / name).read_text("utf-8")


def test_a_score_is_not_pooled_from_patterns_that_the_reviewer_did_not_give(tmp_path):
    slides = reviewed(
        tmp_path / "in", (["3335"], Grade(isup=4)), (["333"], Grade(isup=1, gleason="3+3"))
    )
    assert sections.summary(slides).table[4][1].startswith("Not derived")


@pytest.mark.parametrize(
    ("cores", "grade", "expected", "classes"),
    [
        (["0444"], Grade(isup=0), [("0+0", "0", False)], {"Benign"}),
        (["444"], Grade(isup=2, gleason="3+4"), [("3+4", "2", True)], {"Marked by the model"}),
        (["444", "00"], Grade(isup=5), [("", "", True), ("", "", None)], {"Marked by the model"}),
        (["444"], Grade(), [("", "", None)], {"Marked by the model"}),
        (["000"], Grade(isup=1, gleason="3+3"), [("3+3", "1", None)], set()),
    ],
)
def test_an_overruled_score_is_stated_nowhere(
    tmp_path, monkeypatch, cores, grade, expected, classes
):
    slides = reviewed(tmp_path / "in", (cores, grade))
    out = export(tmp_path)
    rows = read_rows(out / "cores.csv")
    has_tumour = [float(row["tumour_mm"]) > 0 if row["tumour_mm"] else None for row in rows]
    assert [(r["gleason"], r["isup"], t) for r, t in zip(rows, has_tumour, strict=True)] == expected
    assert not any(row["pattern4_share"] for row in rows)

    text = (out / "annotations/s0.geojson").read_text()
    features = [feature["properties"] for feature in json.loads(text)["features"]]
    assert {feature["classification"]["name"] for feature in features} == {"Core", *classes}
    assert features[0]["measurements"].get("Grade group") == (
        int(rows[0]["isup"]) if rows[0]["isup"] else None
    )

    content = []
    monkeypatch.setattr(write, "write_page", lambda _, title, parts: content.extend(parts))
    monkeypatch.setattr(write, "write_pdf", lambda *_: None)
    write.write_case_report(tmp_path, "case", slides, None)
    captions = [caption for section in content for caption, _ in section.pictures]
    assert captions[0].startswith(grade.describe())
    for stated in (text, str(sections.cores(slides).table[1:]), str(captions)):
        assert "4+4" not in stated
        assert "Pattern 4" not in stated


def test_a_confirmed_score_keeps_each_cores_own(tmp_path):
    reviewed(tmp_path / "in", (["3333", "44"], Grade(isup=2, gleason="3+4")))
    assert [row["gleason"] for row in read_rows(export(tmp_path) / "cores.csv")] == ["3+3", "4+4"]


def test_an_export_replaces_only_what_an_export_wrote(tmp_path, monkeypatch):
    reviewed(tmp_path / "in", (["33"], Grade(isup=0)), (["44"], Grade(isup=0)))
    out = export(tmp_path)
    (out / "annotations/mine.geojson").write_text("mine")

    def files():
        return {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}

    before = files()
    export(tmp_path, overwrite=True, parts=["labels"])
    export(tmp_path, overwrite=True, parts=["geojson"], cases=["s0"])
    assert files().keys() == before.keys()

    (tmp_path / "in/s1.tiff").unlink()
    with monkeypatch.context() as patch:
        patch.setattr("napari_tsor.prostate.case_report.export.write_csv", lambda *_: 1 / 0)
        before = files()
        with pytest.raises(ZeroDivisionError):
            export(tmp_path, overwrite=True)
        assert files() == before
    export(tmp_path, overwrite=True)
    assert sorted(file.stem for file in out.glob("annotations/*")) == ["mine", "s0"]

    for name in ("annotations/s0.geojson", "labels.csv"):
        (out / name).write_text("edited by hand")
        before = files()
        with pytest.raises(TsorError, match=r"has been edited since"):
            export(tmp_path, overwrite=True)
        assert files() == before
        (out / name).unlink()


def test_an_export_says_why_a_slide_cannot_be_read_and_why_a_negative_is_doubted(tmp_path):
    result = made_up(tmp_path / "in/s0.tiff", "000")
    as_if_graded(replace(result, status="review", reason="Ink may hide tissue."))
    (tmp_path / "in/scan.vsi").write_bytes(b"II*\\0")
    out = export(tmp_path, parts=["results", "reports"])
    unreadable = read_rows(out / "results.csv")[1]
    assert (unreadable["status"], "Olympus" in unreadable["reason"]) == ("failed", True)
    summary = (out / "reports/s0.html").read_text("utf-8").partition("<table")[0]
    assert "Ink may hide tissue." in summary
