import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference
from support import read_rows, write_slide
from typer.testing import CliRunner

from napari_tsor import (
    EvaluateConfig,
    GradeConfig,
    TsorError,
    evaluate,
    grade,
    make_phantom,
    write_phantom,
)
from napari_tsor.cli.commands import app
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.evaluation.attention_overlap import overlap
from napari_tsor.prostate.evaluation.metrics import Predictions, score, weighted_metrics

ROWS = st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(0, 4), st.integers(1, 3))


@pytest.mark.filterwarnings("ignore")
@given(st.lists(ROWS, min_size=1, max_size=30))
def test_the_metrics_are_scikit_learns(rows):
    labels, grades, p_cancer, weights = np.array([(0, 0, 1, 1), (3, 2, 2, 1), *rows]).T
    found = weighted_metrics(Predictions(labels, grades, p_cancer / 4, labels), weights[None])
    both, detection, given = (labels, grades), (labels > 0, grades > 0), {"sample_weight": weights}
    expected = {
        "kappa": reference.cohen_kappa_score(*both, labels=range(6), weights="quadratic", **given),
        "accuracy": reference.accuracy_score(*both, **given),
        "f1": reference.f1_score(*both, average="macro", **given),
        "detection_accuracy": reference.accuracy_score(*detection, **given),
        "detection_f1": reference.f1_score(*detection, **given),
        "detection_auc": reference.roc_auc_score(labels > 0, p_cancer, **given),
        "sensitivity": reference.recall_score(*detection, **given),
        "specificity": reference.recall_score(*detection, pos_label=False, **given),
    }
    assert {name: values[0] for name, values in found.items()} == pytest.approx(expected)


def test_intervals_resample_patients_and_match_the_binomial():
    labels = np.arange(400) % 2
    grades = np.where(np.arange(400) < 300, labels, 1 - labels)
    alone = score(Predictions(labels, grades, grades, np.arange(400))).metrics["accuracy"]
    half_width = 1.96 * np.sqrt(0.75 * 0.25 / 400)
    assert (alone.low, alone.high) == pytest.approx(
        (0.75 - half_width, 0.75 + half_width), abs=0.005
    )
    in_fours = score(Predictions(labels, grades, grades, np.arange(400) // 4)).metrics["accuracy"]
    assert in_fours.high - in_fours.low == pytest.approx(4 * half_width, abs=0.015)
    perfect = score(Predictions(labels, labels, labels, np.arange(400))).metrics
    assert str(perfect["specificity"]) == "1.000"
    one_grade = score(Predictions(labels * 0, grades, grades, np.arange(400))).metrics
    assert (str(one_grade["kappa"]), str(one_grade["detection_auc"])) == ("undefined",) * 2


def test_kappa_is_equation_12():
    labels, grades = np.array([0, 0, 2, 5, 5]), np.array([0, 1, 2, 2, 5])
    by_chance = np.square(labels[:, None] - grades).mean()
    expected = 1 - np.square(labels - grades).mean() / by_chance
    found = score(Predictions(labels, grades, grades / 5, np.arange(5))).metrics["kappa"]
    assert found.value == pytest.approx(expected)
    assert str(found).startswith(f"{expected:.3f} (")


def write_mask(path, phantom, values):
    red = np.array(values, np.uint8)[phantom.pattern_map]
    write_slide(path, np.dstack([red, 0 * red, 0 * red]), factors=(1,))


@pytest.mark.parametrize(
    "values", [(0, 2, 2, 3, 4, 5), (0, 1, 1, 2, 2, 2)], ids=["radboud", "karolinska"]
)
def test_attention_is_scored_against_either_centres_mask(
    demo, phantom, phantom_file, tmp_path, values
):
    write_mask(tmp_path / "mask.tiff", phantom, values)
    (result,) = grade(GradeConfig(slides=[phantom_file], model=demo.model))
    tumour = phantom.pattern_map >= 3
    amounts = np.array(
        [tumour[256 * r :][:256, 256 * c :][:, :256].sum() for r, c in result.attention.cells]
    )
    labelled = LabelledSlide("", phantom_file, "", 4, None, None, "test")

    def scores(per_area):
        weights = per_area * result.attention.tissue_shares
        attention = replace(result.attention, weights=weights / weights.sum())
        return overlap(labelled, replace(result, attention=attention), tmp_path / "mask.tiff")

    share = amounts / 256**2 / result.attention.tissue_shares
    right, wrong = scores(share), scores(1.2 - share)
    assert right.cancer_share == pytest.approx(
        tumour.sum() / (phantom.pattern_map > 0).sum(), abs=0.05
    )
    assert (right.auc, wrong.auc) == pytest.approx((1, 0), abs=0.02)
    assert right.attention_on_cancer > right.cancer_share > wrong.attention_on_cancer
    assert (right.top_patch_in_cancer, wrong.top_patch_in_cancer) == (True, False)


def test_the_command_reports_on_a_panda_shaped_folder(demo, tmp_path):
    rows = ["image_id,data_provider,isup_grade"]
    for seed, (isup, label) in enumerate([(0, 0), (0, 5), (1, 1), (4, 4), (0, 0), (5, 5)]):
        phantom, name = make_phantom(isup, 7000 + seed, length_mm=3), f"s{seed}"
        write_phantom(phantom, tmp_path / f"train_images/{name}.tiff")
        write_mask(tmp_path / f"train_label_masks/{name}_mask.tiff", phantom, (0, 1, 1, 3, 4, 5))
        rows.append(f"{name},{'<b>north' if seed < 3 else '=south'},{label}")
    write_slide(tmp_path / "train_images/blank.tiff", np.full((600, 600, 3), 250, np.uint8))
    (tmp_path / "train.csv").write_text("\n".join([*rows, "blank,=south,2", "absent,=south,2"]))
    out = tmp_path / "out"
    options = ["--slides", tmp_path / "train_images", "--model", demo.model, "--out", out]
    done = CliRunner().invoke(app, ["evaluate", *map(str, options)], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    assert "Scored: 6 of the 7 unseen synthetic slides" in done.stdout

    (model,) = json.loads((out / "metrics.json").read_bytes())["models"]
    graded = [row for row in read_rows(out / "predictions.csv") if row["isup"]]
    labels, grades = ([int(row[name]) for row in graded] for name in ("label", "isup"))
    kappa = reference.cohen_kappa_score(labels, grades, labels=range(6), weights="quadratic")
    assert model["metrics"]["kappa"]["value"] == pytest.approx(kappa)
    assert (model["statuses"]["refused"], model["worst_errors"][0]["slide"]) == (1, "s1")
    assert {name: one["slides"] for name, one in model["centres"].items()} == {
        "<b>north": 3,
        "=south": 3,
    }
    assert model["attention"]["slides"] >= 1
    assert graded[-1]["centre"] == "'=south"
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;b&gt;north" in page
    assert "SYNTHETIC" in page
    assert {file.stem for file in (out / "figures").iterdir()} == {
        "roc", "calibration", "radar", "confusion-1", "attention-1",
    }  # fmt: skip

    settings = {"slides": tmp_path, "models": [demo.model] * 2, "out": out, "randomise_stain": True}
    with pytest.raises(TsorError, match="already exists"):
        evaluate(EvaluateConfig(**settings))
    mine = [out / "figures" / name for name in ("roc-mine.png", "confusion-7.png")]
    for file in mine:
        file.write_text("mine")
    assert len({m.name for m in evaluate(EvaluateConfig(**settings, overwrite=True)).models}) == 2
    assert read_rows(out / "predictions.csv")[0]["distance"] != graded[0]["distance"]
    assert [file.read_text() for file in mine] == ["mine", "mine"]


def test_what_a_model_has_seen_is_not_scored(paper_run, lab, tmp_path):
    slides = shutil.copytree(lab["slides"], tmp_path / "slides")
    (slides / "s0.tiff").rename(slides / "renamed.tiff")

    def scored(*rows):
        (labels := tmp_path / "labels.csv").write_text(
            "\n".join(["slide,isup,patient,split", *rows])
        )
        settings = {"slides": slides, "labels": labels, "out": tmp_path, "overwrite": True}
        found = evaluate(EvaluateConfig(models=[paper_run], **settings))
        return found.unseen, found.seen

    assert scored("renamed,0,a,test", "s12,0,b,test", "s13,4,c,test") == (2, 1)
    assert scored("s1,4,a,train", "s12,0,A,test", "s13,4,c,test") == (1, 1)
    with pytest.raises(TsorError, match="cannot test the model"):
        scored("s1,4,a,train", "s2,0,b,train")
