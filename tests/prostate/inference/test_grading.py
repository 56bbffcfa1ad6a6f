import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image
from sklearn.metrics import cohen_kappa_score
from support import FIXTURES, read_rows, write_slide

from napari_tsor import (
    CancelledError,
    GradeConfig,
    TsorError,
    grade,
    make_phantom,
    prepare_demo,
    write_phantom,
)
from napari_tsor.errors import ModelError
from napari_tsor.prostate.outputs.heatmap_picture import heatmap_overlay
from napari_tsor.slides.files import SYNTHETIC_MARK


def graded(path, model, **options):
    (result,) = grade(GradeConfig(slides=[path], model=model, **options))
    return result


def edited(model, tmp_path, edit):
    copy = Path(shutil.copytree(model, tmp_path / "model", dirs_exist_ok=True))
    card = json.loads((copy / "card.json").read_text())
    edit(card)
    (copy / "card.json").write_text(json.dumps(card))
    return copy


def test_unseen_phantoms_are_graded_well(demo, tmp_path):
    expected = []
    for seed in range(7000, 7018):
        phantom = make_phantom(seed % 6, seed, length_mm=4)
        write_phantom(phantom, tmp_path / f"{seed}.tiff")
        four = np.sum(phantom.pattern_map == 4) / max(1, np.sum(phantom.pattern_map > 1))
        expected.append((phantom.cores[0].length_mm, phantom.cores[0].tumour_mm, four))
    results = grade(GradeConfig(slides=[tmp_path], model=demo.model))
    assert all(result.synthetic and "SYNTHETIC" in result.notes[0] for result in results)
    truth = [int(result.slide) % 6 for result in results]
    assert cohen_kappa_score(truth, [r.isup for r in results], weights="quadratic") >= 0.9
    cores = [core for result in results for core in result.findings.cores]
    found = [(core.length_mm, core.tumour_mm, core.pattern_share(4) or 0) for core in cores]
    limits = [(0.05 * length, 0.5, 0.1) for length, *_ in expected]
    assert (np.abs(np.subtract(found, expected)) <= limits).all(axis=1).mean() >= 0.9
    assert sum(result.is_contradicted for result in results) <= 2


def test_the_demo_is_kept_and_its_sample_is_graded_rightly(demo):
    events = []
    assert prepare_demo(events.append) == demo
    assert events == []
    result = graded(demo.slide, demo.model)
    assert (result.isup, result.status) == (3, "graded")
    assert not any("used in training" in note for note in result.notes)


def test_the_heatmap_covers_the_tissue_and_favours_the_tumour(demo, phantom, phantom_file):
    result = graded(phantom_file, demo.model)
    values, mpp = result.attention.render()
    assert mpp == pytest.approx(4 * phantom.mpp)
    patterns = np.pad(phantom.pattern_map[2::4, 2::4], (0, 64))[: len(values), : values.shape[1]]
    assert np.isfinite(values[patterns > 1]).mean() > 0.99
    assert np.isfinite(values[patterns == 0]).mean() < 0.03
    assert np.nanmean(values) == pytest.approx(1, abs=1e-3)
    assert np.nanmean(values[patterns > 1]) > 2 * np.nanmean(values[patterns == 1])

    small, small_mpp = result.attention.render(longest_side=100)
    assert max(small.shape) <= 100
    rows, columns = (np.argwhere(np.isfinite(values)).T * mpp / small_mpp).astype(int)
    assert np.array_equal(small[rows, columns], values[np.isfinite(values)])
    glass = heatmap_overlay(result)[:-64, :-64][np.isnan(values[:-64, :-64])]
    assert np.mean(glass.min(axis=1) > 200) > 0.99


def test_a_missing_pixel_size_is_asked_for_and_never_guessed(demo, phantom, tmp_path):
    def slide(name, mpp):
        return write_slide(tmp_path / name, phantom.image, mpp, description=SYNTHETIC_MARK)

    expected = graded(slide("right.tiff", 1.94), demo.model).probabilities
    unknown, wrong = slide("unknown.tiff", None), slide("wrong.tiff", 0.97)
    assert graded(unknown, demo.model).status == "refused"
    assert graded(unknown, demo.model, mpp=1.94).probabilities == pytest.approx(expected)
    kept = graded(wrong, demo.model, mpp=1.94)
    assert kept.pixel_size.x == pytest.approx(0.97)
    assert "--force-mpp" in kept.notes[-1]
    forced = graded(wrong, demo.model, mpp=1.94, force_mpp=True)
    assert forced.probabilities == pytest.approx(expected)


def test_h_and_e_colours_on_something_else_are_refused(demo, tmp_path):
    texture = np.tile(skimage.data.brick(), (2, 2))[..., None] / 255
    image = (250 * texture ** np.array([0.25, 0.9, 0.35])).astype(np.uint8)
    path = write_slide(tmp_path / "a.tiff", image, description=SYNTHETIC_MARK)
    result = graded(path, demo.model)
    assert (result.status, result.isup, result.p_cancer) == ("refused", None, None)
    assert "unlike the model's training data" in result.reason


@pytest.mark.parametrize(
    ("part", "change", "reason"),
    [
        ("distance_limits", {"review": 0.01}, "somewhat different"),
        ("validation", {"kappa": 0.1}, "good agreement"),
        ("training", {"slides_per_grade": [9, 9, 9, 0, 9, 9]}, "never trained on 'Grade group 3'"),
    ],
)
def test_borderline_slides_keep_their_grade_for_review(demo, tmp_path, part, change, reason):
    result = graded(
        demo.slide, edited(demo.model, tmp_path, lambda card: card[part].update(change))
    )
    assert (result.status, result.isup) == ("review", 3)
    assert reason in result.reason


@pytest.mark.parametrize(
    ("above", "status", "isup"),
    [
        ([0.05, 0.01, 0.01, 0.01, 0.01], "graded", 0),
        ([0.3, 0.01, 0.01, 0.01, 0.01], "review", 0),
        ([0.7, 0.45, 0.25, 0.1, 0.01], "review", 1),
        ([0.99, 0.95, 0.55, 0.25, 0.01], "review", 2),
    ],
)
def test_an_unsure_model_asks_for_review(demo, above, status, isup):
    from napari_tsor.prostate.inference.loaded_model import LoadedModel

    grader, logits = LoadedModel(demo.model, "cpu"), np.log(above) - np.log1p(np.negative(above))
    grader.readout = lambda _, shares: (logits, shares / shares.sum(), 0.1)
    path = demo.slide.with_name(f"synthetic-isup{isup}.tiff")
    result = grader.grade(path, GradeConfig(slides=[path], model=demo.model))
    assert not result.is_contradicted
    assert (result.status, result.isup) == (status, isup)


def test_outputs_keep_namesakes_apart_and_names_as_text(demo, phantom_file, tmp_path):
    for name in ("a/=1+1.tiff", "b/=1+1.tiff", "b/=1+1_mask.tiff"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(phantom_file, tmp_path / "in" / name)
    config = GradeConfig(slides=[tmp_path / "in"], model=demo.model, out=tmp_path / "out")
    results = grade(config)
    rows = read_rows(config.out / "grades.csv")
    assert [row["slide"] for row in rows] == ["'=1+1"] * 2
    assert len({row["heatmap"] for row in rows}) == len({row["path"] for row in rows}) == 2
    assert Image.open(config.out / rows[1]["heatmap"]).width > 400
    assert float(rows[0]["p_cancer"]) == pytest.approx(results[0].p_cancer, abs=1e-6)
    with pytest.raises(TsorError, match="already exists"):
        grade(config.model_copy(update={"mpp": 0.5}))
    assert read_rows(config.out / "grades.csv") == rows


def test_a_cancelled_run_keeps_the_slides_it_finished(demo, phantom_file, tmp_path):
    def cancel_at_second(event):
        if event.stage == "Grading slides" and event.done == 1:
            raise CancelledError

    config = GradeConfig(slides=[phantom_file, demo.slide], model=demo.model, out=tmp_path)
    with pytest.raises(CancelledError):
        grade(config, cancel_at_second)
    assert [row["slide"] for row in read_rows(tmp_path / "grades.csv")] == [phantom_file.stem]


def test_faulty_models_name_their_cause(demo, tmp_path):
    for edit, cause in [
        (lambda card: card.update(format_version=99), "newer napari-tsor"),
        (lambda card: card.update(format_version=1, head_sha256="0" * 64), "missing or damaged"),
        (lambda card: card["encoder"].update(name="hf-hub:someone/model"), "encoder.name"),
    ]:
        with pytest.raises(ModelError, match=cause):
            graded(demo.slide, edited(demo.model, tmp_path, edit))
    with pytest.raises(ModelError, match="is not a model"):
        graded(demo.slide, tmp_path / "absent")


def test_a_model_stored_in_format_1_gives_the_same_answer():
    stored = FIXTURES / "model-format-1"
    result = graded(stored / "synthetic.tiff", stored)
    expected = json.loads((stored / "expected.json").read_text())
    assert result.probabilities == pytest.approx(expected["probabilities"], abs=0.005)
    assert result.distance == pytest.approx(expected["distance"], rel=0.02)


def test_the_repeat_command_keeps_names_as_text(tmp_path, monkeypatch):
    slide = tmp_path / "it's $(odd) & [new].svs"
    config = GradeConfig(slides=[slide], model=tmp_path, mpp=0.5)
    monkeypatch.setattr("sys.platform", "linux")
    words = [str(slide), "--model", str(tmp_path), "--out", "results", "--mpp", "0.5"]
    assert shlex.split(config.command()) == ["tsor", "grade", *words]
    monkeypatch.setattr("sys.platform", "win32")
    assert "it''s $(odd) & [new].svs' --model" in config.command()


def test_a_focus_under_a_pen_dot_is_not_graded_benign(demo, tmp_path):
    phantom = make_phantom(0, 5004, length_mm=9)
    image, points = phantom.image.copy(), np.argwhere(phantom.pattern_map)
    y, x = points[len(points) // 2]
    image[np.hypot(*(np.indices(image.shape[:2]) - np.array([y, x])[:, None, None])) < 120] = 25
    write_phantom(replace(phantom, image=image), tmp_path / "dotted.tiff")
    result = graded(tmp_path / "dotted.tiff", demo.model)
    assert (result.status, result.isup) == ("review", 0)
    assert "Ink" in result.reason
