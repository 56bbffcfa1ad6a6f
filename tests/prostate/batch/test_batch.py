"""A results folder: what is written, what a later run redoes, and what a fault leaves behind."""

import errno
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import openslide
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import CELL_UM, MODEL, made_up
from support import FIXTURES, change_between_samples, read_rows
from typer.testing import CliRunner

from napari_tsor import CancelledError, GradeConfig, TsorError, grade, grade_each
from napari_tsor.cli.commands import app
from napari_tsor.errors import describe
from napari_tsor.prostate.batch.journal import Journal, ReportRecord, SlideRecord, TableRecord
from napari_tsor.prostate.inference import many_slides
from napari_tsor.prostate.model_card import read_card
from napari_tsor.prostate.outputs.geojson import geojson
from napari_tsor.prostate.outputs.tables import core_rows, row
from napari_tsor.prostate.review.exposure import Exposures
from napari_tsor.prostate.review.worklist import ChosenModel, Worklist
from napari_tsor.slides.identity import checksum, fingerprint
from napari_tsor.slides.source import PixelSize

CORES = {"a/s [é].tiff": ("0334", "000"), "b/s [é].tiff": ("444",), "b/t.tiff": ("000",)}


class Archive:
    """Slides whose results are written to order, and a note of which were graded."""

    def __init__(self, folder):
        self.slides, self.out = folder / "slides (é) [1]", folder / "out [é] 2"
        self.results, self.graded, self.cursed = {}, [], {}
        for name, cores in CORES.items():
            self.put(name, *cores)

    def put(self, name, *cores):
        result = made_up(self.slides / name, *cores)
        self.results[result.fingerprint] = result

    def grader(self, model, *_):
        self.card = read_card(model)
        return self

    def grade(self, path, *_):
        self.graded.append(path.relative_to(self.slides.parent).as_posix().partition("/")[2])
        if not path.exists():
            return many_slides.failure(path, self.card, "It has gone.")
        found = self.results[fingerprint(path)]
        if path.name in self.cursed:
            raise self.cursed[path.name]
        return replace(found, path=path, slide=path.stem, checksum=checksum(path))

    def config(self, **changes):
        return GradeConfig(**{"slides": [self.slides], "model": MODEL, "out": self.out} | changes)

    def run(self, **changes):
        """The slides that were graded."""
        self.graded = []
        grade(self.config(**changes))
        return sorted(self.graded)

    def rows(self, table="grades.csv"):
        return read_rows(self.out / table)

    def written(self):
        files = (file for file in self.out.rglob("*") if file.is_file() and file.name != "lock")
        return {file.relative_to(self.out).as_posix(): file.read_bytes() for file in files}

    def outputs(self):
        return {name: data for name, data in self.written().items() if ".table" not in name}


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setenv("TSOR_HOME", str(tmp_path / "home"))
    archive = Archive(tmp_path)
    monkeypatch.setattr(
        "napari_tsor.prostate.inference.loaded_model.warm_loaded_model", archive.grader
    )
    return archive


def test_namesakes_keep_their_own_rows_cores_and_files(archive):
    archive.run()
    first, second, benign = archive.rows()
    assert [one["gleason"] for one in (first, second, benign)] == ["3+4", "4+4", "0+0"]
    assert (first["slide"], first["cores"], first["positive_cores"]) == (second["slide"], "2", "1")
    for one in (first, second):
        features = json.loads((archive.out / one["annotations"]).read_bytes())["features"]
        assert features[0]["properties"]["name"] == f"Core 1: Gleason {one['gleason']}"
    cores = archive.rows("cores.csv")
    assert [core["path"] for core in cores] == [r["path"] for r in (first, first, second, benign)]
    lengths = [[float(core[name]) for name in ("length_mm", "tumour_mm")] for core in cores]
    assert np.allclose(lengths, [(4, 3), (3, 0), (3, 3), (3, 0)], atol=0.15)
    assert float(cores[0]["pattern4_share"]) == pytest.approx(1 / 3, abs=0.01)


def test_a_contradicted_grade_is_exported_with_no_score(tmp_path):
    result = made_up(tmp_path / "s.tiff", "0444", isup=1)
    assert (row(result)["status"], row(result).get("gleason")) == ("review", None)
    assert [(core["gleason"], core["isup"]) for core in core_rows(result)] == [(None, None)]
    core = json.loads(geojson(result))["features"][0]["properties"]
    assert core["name"] == "Core 1: review"
    assert "Grade group" not in core["measurements"]


def test_a_stopped_run_goes_on_and_ends_as_an_unbroken_one(archive):
    def stop(event):
        if getattr(event, "done", 0):
            raise CancelledError

    with pytest.raises(CancelledError):
        grade(archive.config(), stop)
    assert len(archive.rows()) == 1
    assert archive.run() == ["b/s [é].tiff", "b/t.tiff"]
    resumed = archive.outputs()
    assert archive.run() == archive.run(overwrite=True) == []
    assert archive.outputs() == resumed
    shutil.rmtree(archive.out)
    archive.run()
    assert archive.outputs() == resumed


def test_only_what_changed_is_redone_and_only_when_asked(archive, tmp_path):
    archive.run()
    archive.put("c.tiff", "333")
    assert archive.run() == ["c.tiff"]
    model = shutil.copytree(MODEL, tmp_path / "moved model")
    assert archive.run(model=model, device="cpu") == []

    def needs_overwrite(cause, **changes):
        before = archive.written()
        with pytest.raises(TsorError, match=f"already exists, and {cause}"):
            archive.run(**changes)
        assert (archive.written(), archive.graded) == (before, [])
        return archive.run(**changes, overwrite=True)

    archive.put("b/t.tiff", "5555")
    assert needs_overwrite('slide files have changed .* 1 of its results \\("t"') == ["b/t.tiff"]
    assert archive.rows()[2]["gleason"] == "5+5"
    assert b"5+5" in archive.written()["annotations/t.geojson"]
    assert len(needs_overwrite("another model, other settings", mpp=0.5)) == 4
    card = read_card(model).model_copy(update={"name": "Retrained"})
    (model / "card.json").write_text(card.model_dump_json())
    assert len(needs_overwrite("another model", mpp=0.5, model=model)) == 4
    assert len(list((archive.out / "heatmaps").iterdir())) == 4


def test_moved_renamed_and_vanished_slides_keep_their_results(archive):
    archive.run()
    heatmaps = [one["heatmap"] for one in archive.rows()]
    archive.slides = archive.slides.rename(archive.slides.with_name("elsewhere"))
    (archive.out / heatmaps[0]).unlink()
    assert archive.run() == []
    assert [one["heatmap"] for one in archive.rows()] == heatmaps
    assert all(Path(one["path"]).exists() for one in archive.rows() + archive.rows("cores.csv"))
    assert (archive.out / heatmaps[0]).exists()

    renamed = (archive.slides / "b/t.tiff").rename(archive.slides / "b/u.tiff")
    assert archive.run() == []
    assert [one["slide"] for one in archive.rows()] == ["s [é]", "s [é]", "u"]
    renamed.unlink()
    assert archive.run() == archive.run(slides=[renamed]) == []
    assert [one["status"] for one in archive.rows()] == ["graded"] * 3
    archive.run(overwrite=True)
    assert len(archive.rows()) == 3


@pytest.mark.parametrize("changes", [{}, {"mpp": 0.5}])
def test_redoing_one_slide_keeps_every_other_result_and_the_users_files(archive, changes):
    (archive.out / "annotations").mkdir(parents=True)
    (archive.out / "annotations/t.geojson").write_text("mine")
    (table := archive.slides / "cases.csv").write_text(
        "slide,case\na/s [é],A\nb/s [é],B\nb/t,C", "utf-8"
    )
    archive.run(cases=table)
    rows = archive.rows()
    others = {name: data for name, data in archive.outputs().items() if "/s [é]" in name}
    archive.put("b/t.tiff", "5555")
    rescanned = {"slides": [archive.slides / "b/t.tiff"], **changes}
    with pytest.raises(TsorError, match="--overwrite"):
        archive.run(**rescanned)
    assert archive.run(**rescanned, overwrite=True) == ["b/t.tiff"]
    assert archive.rows()[:2] == rows[:2]
    assert (archive.rows()[2]["gleason"], archive.rows()[2]["case"]) == ("5+5", "")
    assert len(others) == 4
    assert others.items() <= archive.outputs().items()
    assert archive.written()["annotations/t.geojson"] == b"mine"
    assert sorted(file.stem for file in archive.out.glob("reports/*.pdf")) == ["A", "B"]
    assert archive.run(**rescanned) == []


def test_a_case_follows_its_table_and_its_slides_content(archive):
    def cases(*rows, **changes):
        (table := archive.slides / "cases.csv").write_text(
            "\n".join(["slide,case", *rows]), "utf-8"
        )
        archive.run(**changes or {"cases": table}, overwrite=True)
        return [(one["slide"], one["case"]) for one in archive.rows()]

    assert cases("b/t,S-99") == [("t", "S-99")]
    assert cases(slides=[archive.slides / "b/t.tiff"], mpp=0.5) == [("t", "S-99")]
    assert ("t", "S-99") in cases("a/s [é],S-99", "gone,S-99")
    assert cases("a/s [é],S-99") == [("t", ""), ("s [é]", "S-99")]


@pytest.mark.parametrize("is_on_screen", [False, True])
def test_a_grade_printed_on_the_screen_counts_as_seen(archive, monkeypatch, is_on_screen):
    monkeypatch.setattr("napari_tsor.cli.commands._is_on_screen", lambda: is_on_screen)
    slide = archive.slides / "b/t.tiff"
    words = ["grade", slide, "--model", MODEL, "--out", archive.out]
    assert CliRunner().invoke(app, list(map(str, words))).exit_code == 0
    assert Exposures().has_seen(fingerprint(slide), "Anyone") == is_on_screen


def test_a_change_that_the_fingerprint_misses_is_graded_again_and_keeps_its_review(archive):
    path = archive.slides / "b/t.tiff"
    result = archive.results[fingerprint(path)]
    with path.open("ab") as file:
        file.write(np.random.default_rng(0).bytes(3_000_000))
    identity = fingerprint(path)
    archive.results[identity] = replace(result, fingerprint=identity)

    def listed():
        worklist = Worklist(path.parent, ChosenModel.of(MODEL)).load()
        worklist.identify(worklist.entries)
        return worklist.entries[-1].fingerprint, worklist.answer(worklist.entries[-1]) is not None

    archive.run()
    assert listed() == (identity, True)
    change_between_samples(path)
    assert listed() == (identity, False)
    with pytest.raises(TsorError, match="have changed"):
        archive.run()
    assert archive.run(overwrite=True) == ["b/t.tiff"]
    assert listed() == (identity, True)


@pytest.mark.parametrize("error", [IndexError("odd"), MemoryError(), TsorError("Too big.")])
def test_an_unforeseen_error_fails_its_slide_alone(archive, error):
    archive.put("a/early.tiff", "333")
    archive.cursed["early.tiff"] = error
    for graded in (4, 1):
        assert len(archive.run()) == graded
        assert [one["status"] for one in archive.rows()] == ["failed", *["graded"] * 3]
    assert str(error) in archive.rows()[0]["reason"]


def test_a_slide_that_failed_is_tried_again(archive):
    archive.run(slides=[archive.slides / "b/t.tiff", archive.slides / "late.tiff"])
    assert [one["status"] for one in archive.rows()] == ["graded", "failed"]
    archive.put("late.tiff", "333")
    assert archive.run(slides=[archive.slides / "late.tiff"]) == ["late.tiff"]
    assert [one["status"] for one in archive.rows()] == ["graded", "graded"]


def test_other_peoples_files_and_edits_are_left_alone(archive):
    (archive.out / "heatmaps").mkdir(parents=True)
    for name in ("cores.csv", "heatmaps/t.jpg"):
        (archive.out / name).write_text("mine")
    with pytest.raises(TsorError, match=r"cores\.csv already exists"):
        archive.run()
    assert sorted(archive.written()) == ["cores.csv", "heatmaps/t.jpg"]
    (archive.out / "cores.csv").unlink()
    archive.run()
    (archive.out / "annotations/t-2.geojson").write_text("mine")
    archive.run()
    assert [data for data in archive.written().values() if data == b"mine"] == [b"mine"] * 2
    with (archive.out / "grades.csv").open("a") as table:
        table.write("my remark\n")
    with pytest.raises(TsorError, match="was edited"):
        archive.run()
    assert archive.rows()[-1]["slide"] == "my remark"


def test_two_runs_cannot_share_a_folder(archive, monkeypatch):
    monkeypatch.setattr("napari_tsor.prostate.batch.folder._LOCK_WAIT_S", 0)
    next(first := grade_each(archive.config()))
    with pytest.raises(TsorError, match="Another run is writing"):
        archive.run()
    assert len(list(first)) == 2


def test_a_damaged_record_is_redone_and_a_newer_one_refused(archive):
    archive.run()
    table = archive.rows("cores.csv")
    file = min(archive.out.glob(".batch/*.slide"))
    file.write_bytes(file.read_bytes()[:-9])
    assert len(archive.run()) == 1
    assert archive.rows("cores.csv") == table
    file.write_bytes(file.read_bytes().replace(b'"format_version": 2', b'"format_version": 3'))
    with pytest.raises(TsorError, match="newer napari-tsor"):
        archive.run(overwrite=True)


def test_a_disk_that_fills_at_any_write_loses_nothing(archive, monkeypatch):
    slides, room = sorted(archive.slides.glob("b/*")), [-1]

    def fsync_while_there_is_room(file):
        if room[0] == 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        room[0] -= 1

    monkeypatch.setattr(os, "fsync", fsync_while_there_is_room)
    archive.run(slides=slides)
    whole = archive.outputs()
    for writes in range(14):
        shutil.rmtree(archive.out)
        room[:] = [writes]
        with pytest.raises((OSError, TsorError)) as raised:
            archive.run(slides=slides)
        assert describe(raised.value).startswith(f"The disk is full, so {archive.out}")
        kept = len(list(archive.out.glob(".batch/*.slide")))
        room[:] = [-1]
        assert len(archive.run(slides=slides)) == 2 - kept
        assert archive.outputs() == whole


def test_the_command_reports_each_case_of_a_table(archive):
    lines = ["Slide;Case;Site", "a/s [é];=A/1;<b>apex", "b/t;=A/1;base", "b/s [é];B;", "late;B;"]
    (table := archive.slides / "cases.csv").write_text("\n".join(lines), "utf-8")
    words = ["grade", "--cases", table, "--model", MODEL, "--out", archive.out]

    def command(*more):
        return CliRunner().invoke(app, [*map(str, words), *more])

    assert command().exit_code == 1
    assert [(one["case"], one["status"]) for one in archive.rows()] == [
        *[("'=A/1", "graded")] * 2,
        ("B", "graded"),
        ("B", "failed"),
    ]
    assert archive.rows("cores.csv")[0]["site"] == "<b>apex"
    reports = {name: data for name, data in archive.written().items() if "reports/" in name}
    assert sorted(reports) == [f"reports/{n}.{k}" for n in ("=A_1", "B") for k in ("html", "pdf")]
    assert b"&lt;b&gt;apex" in reports["reports/=A_1.html"]

    archive.put("late.tiff", "555")
    assert 'other reports for "B"' in command().output
    assert reports.items() <= archive.written().items()
    assert [one["status"] for one in archive.rows()] == ["graded"] * 4
    unchanged = (archive.out / "reports/=A_1.pdf").stat().st_mtime_ns
    assert command("--overwrite").exit_code == 0
    assert b"5+5" in archive.written()["reports/B.html"]
    assert (archive.out / "reports/=A_1.pdf").stat().st_mtime_ns == unchanged

    words = ["export", table, "--model", MODEL, "--out", archive.out / "exported"]
    assert command("--part", "results", "--case", "B").exit_code == 0
    assert [one["gleason"] for one in archive.rows("exported/results.csv")] == ["4+4", "5+5"]
    archive.run(mpp=0.5, overwrite=True)
    assert not list((archive.out / "reports").iterdir())


@pytest.mark.parametrize(("version", "stored_checksum"), [(1, None), (2, "c" * 32)])
def test_a_stored_journal_opens(version, stored_checksum):
    journal = Journal(FIXTURES / f"batch-format-{version}")
    (record,), (table,), (report,) = map(journal.all, (SlideRecord, TableRecord, ReportRecord))
    assert (table.name, report.slides) == ("grades.csv", [record.name])
    assert (record.row["gleason"], len(record.cores)) == ("3+4", 1)
    assert record.checksum == stored_checksum
    assert journal.result(record).findings.cores[0].length_mm == pytest.approx(3, abs=0.15)


def regions(result):
    features = json.loads(geojson(result))["features"]
    assert all(one["properties"]["objectType"] == "annotation" for one in features)
    shapes = [shapely.geometry.shape(one["geometry"]) for one in features]
    assert shapely.is_valid(shapes).all()
    names = (one["properties"]["classification"]["name"] for one in features)
    return dict(zip(names, shapes, strict=True))


def test_annotations_lie_on_the_pixels_that_openslide_reads(demo, phantom, phantom_file):
    (result,) = grade(GradeConfig(slides=[phantom_file], model=demo.model))
    shapes = regions(result)
    with openslide.OpenSlide(phantom_file) as slide:
        pixels = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))
    stained = cv2.blur(pixels[..., 1], (9, 9))[::4, ::4] < pixels[0, 0, 1] - 25
    tumour = phantom.pattern_map[::4, ::4] > 1
    y, x = 4 * np.indices(tumour.shape) + 0.5
    mapped = shapely.union_all([shapes[name] for name in shapes if "attern" in name])
    for shape, truth in ((shapes["Core"], stained), (mapped, tumour)):
        inside = shapely.contains_xy(shape, x, y)
        assert (inside & truth).sum() / (inside | truth).sum() > 0.75


def test_annotations_are_in_pixels_of_any_size(tmp_path):
    result = made_up(tmp_path / "s.tiff", "034")

    @settings(max_examples=8)
    @given(x=st.floats(0.1, 8), ratio=st.floats(0.81, 1.24))
    def check(x, ratio):
        size = PixelSize(x, x * ratio)
        shapes = regions(replace(result, pixel_size=size))
        microns = np.multiply(shapes["Pattern 4"].bounds, [size.x, size.y] * 2)
        assert microns == pytest.approx([3000, 500, 4000, 1120], abs=CELL_UM / 2)

    check()
