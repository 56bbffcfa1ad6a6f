"""The whole path on real prostate tissue. The model is far too small to be clinically right."""

import pytest
from support import read_rows, tsor

from napari_tsor import GradeConfig, grade
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.inference.loaded_model import Grader


def mosaics_for_testing(real_data):
    folder = real_data / "prostate/mosaics"
    rows = [row for row in read_rows(folder / "labels.csv") if row["split"] == "test"]
    return [folder / "slides" / f"{row['image_id']}.tiff" for row in rows]


def test_the_command_grades_the_panda_slide_on_the_fast_path(mosaic_model, panda_slide, tmp_path):
    options = ("--model", mosaic_model, "--out", tmp_path, "--device", "cpu")
    done = tsor("grade", panda_slide.parent, *options)
    assert done.returncode == 0, done.stderr
    row, *others = read_rows(tmp_path / "grades.csv")
    assert (row["slide"], len(others)) == (panda_slide.stem, 4)
    assert row["status"] in ("graded", "review")
    assert row["runtime"] == "cpu fp32 (OpenVINO)"
    assert "never saw ISUP 5" in row["notes"]
    exact = Grader.reference(mosaic_model).grade(panda_slide, JobConfig())
    probabilities = [float(row[f"p_isup{isup}"]) for isup in range(6)]
    assert probabilities == pytest.approx(exact.probabilities, abs=0.02)
    assert int(row["isup"]) == exact.isup


def test_nine_in_ten_test_mosaics_get_a_grade(mosaic_model, real_data):
    results = grade(GradeConfig(slides=mosaics_for_testing(real_data), model=mosaic_model))
    assert len(results) == 30
    assert sum(result.isup is not None for result in results) >= 27
    assert sum(result.is_contradicted for result in results) <= 12
    assert not any("used in training" in note for result in results for note in result.notes)


def test_what_is_not_prostate_h_and_e_is_refused(mosaic_model, real_data):
    results = grade(GradeConfig(slides=[real_data / "slides"], model=mosaic_model, mpp=0.5))
    assert {result.status for result in results} == {"refused"}
    reasons = {result.slide[:5]: result.reason for result in results}
    assert all("fluorescence" in reasons[name] for name in ("test3", "FIHC4", "2048x"))
    assert all("training data" in reasons[name] for name in ("CMU-1", "tcga-"))


def test_the_demo_model_refuses_real_tissue(demo, real_data):
    slides = [real_data / "prostate/biopsies", *mosaics_for_testing(real_data)]
    results = grade(GradeConfig(slides=slides, model=demo.model))
    assert len(results) == 35
    assert all(r.status == "refused" and "cannot grade real slides" in r.reason for r in results)
