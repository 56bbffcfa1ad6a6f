"""The whole path on real prostate tissue. The model is far too small to be clinically right."""

import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from support import read_rows, tsor

from napari_tsor import GradeConfig, grade
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.inference.loaded_model import LoadedModel


def labels_for_testing(real_data):
    rows = read_rows(real_data / "prostate/mosaics/labels.csv")
    return {row["image_id"]: int(row["isup_grade"]) for row in rows if row["split"] == "test"}


def mosaics_for_testing(real_data):
    folder = real_data / "prostate/mosaics/slides"
    return [folder / f"{name}.tiff" for name in labels_for_testing(real_data)]


@pytest.fixture(scope="module")
def mosaic_results(mosaic_model, real_data):
    return grade(GradeConfig(slides=mosaics_for_testing(real_data), model=mosaic_model))


def test_the_command_grades_the_panda_slide_on_the_fast_path(mosaic_model, panda_slide, tmp_path):
    options = ("--model", mosaic_model, "--out", tmp_path, "--device", "cpu")
    done = tsor("grade", panda_slide.parent, *options)
    assert done.returncode == 0, done.stderr
    row, *others = read_rows(tmp_path / "grades.csv")
    assert (row["slide"], len(others)) == (panda_slide.stem, 4)
    assert row["status"] in ("graded", "review")
    assert row["runtime"] == "cpu fp32 (OpenVINO)"
    assert "never saw ISUP 5" in row["notes"]
    exact = LoadedModel.reference(mosaic_model).grade(panda_slide, JobConfig())
    probabilities = [float(row[f"p_isup{isup}"]) for isup in range(6)]
    assert probabilities == pytest.approx(exact.probabilities, abs=0.02)
    assert int(row["isup"]) == exact.isup


def test_nine_in_ten_test_mosaics_get_a_grade(mosaic_results):
    assert len(mosaic_results) == 30
    assert sum(result.isup is not None for result in mosaic_results) >= 27
    assert sum(result.is_contradicted for result in mosaic_results) <= 12
    assert not any("used in training" in note for result in mosaic_results for note in result.notes)


def test_grades_of_real_tissue_agree_with_their_labels(mosaic_results, real_data):
    """On 30 slides, chance gives a kappa of 0 with a standard error of about 0.18.

    The floors lie between chance and a ridge regression on the same encoder's mean features, which
    reaches a kappa of at least 0.55 and an AUC of at least 0.77.
    """
    labels = labels_for_testing(real_data)
    graded = [result for result in mosaic_results if result.isup is not None]
    truth, given = [labels[result.slide] for result in graded], [result.isup for result in graded]
    assert cohen_kappa_score(truth, given, labels=range(6), weights="quadratic") > 0.45
    assert roc_auc_score([isup > 0 for isup in truth], [result.p_cancer for result in graded]) > 0.7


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
