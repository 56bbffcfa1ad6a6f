import shutil
from pathlib import Path

import numpy as np
import pytest
from support import read_rows, tiny_encoder, write_slide

from napari_tsor import (
    CancelledError,
    GradeConfig,
    Notice,
    TrainConfig,
    TsorError,
    grade,
    make_phantom,
    train,
    write_phantom,
)
from napari_tsor.prostate import examples, head_fitting, validation
from napari_tsor.prostate.cohort import Case
from napari_tsor.slides.files import fingerprint


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Twelve phantoms of grades 0 and 4, two more for testing, and three faulty rows."""
    folder = tmp_path_factory.mktemp("lab")
    rows = ["Slide;Gleason;ISUP;Patient;Split"]
    for seed in range(14):
        isup = 4 * (seed % 2)
        write_phantom(make_phantom(isup, seed, length_mm=1.5), folder / f"slides/s{seed}.tiff")
        rows.append(f"s{seed};;{isup};p{seed // 2};{'test' if seed >= 12 else 'train'}")
    write_slide(folder / "slides/blank.tiff", np.full((512, 512, 3), 255, np.uint8))
    write_phantom(make_phantom(2, 99, length_mm=1), folder / "slides/odd.tiff")
    rows += ["gone;3+3;1;p20;train", "odd;4+3;2;p21;train", "blank;3+3;1;p22;train"]
    (folder / "labels.csv").write_text("\n".join(rows))
    encoder = tiny_encoder(folder / "tiny.safetensors")
    return {"slides": folder / "slides", "labels": folder / "labels.csv", "views": 2, **encoder}


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(head_fitting, "_MIN_STEPS", 40)


def test_faults_are_listed_first_and_test_rows_never_opened(lab, tmp_path, monkeypatch):
    opened, events, open_slide = [], [], examples.Slide
    monkeypatch.setattr(
        examples, "Slide", lambda path: opened.append(path.stem) or open_slide(path)
    )
    result = train(TrainConfig(**lab, out=tmp_path), events.append)

    assert isinstance(events[0], Notice)
    assert "Missing slide (1):\n  gone" in events[0].text
    assert "Contradictory label (1):\n  odd" in events[0].text
    assert {row["slide"] for row in read_rows(tmp_path / "left-out.csv")} == {
        "gone",
        "odd",
        "blank",
    }
    assert set(opened) == {"blank", *(f"s{seed}" for seed in range(12))}
    card = result.card
    assert fingerprint(lab["slides"] / "s12.tiff") not in card.training.fingerprints
    assert (card.training.slides_per_grade, card.training.patients) == ((6, 0, 0, 0, 6, 0), 6)
    assert card.synthetic
    assert {file.suffix for file in result.model.iterdir()} == {".json", ".safetensors"}

    slides = [lab["slides"] / name for name in ("s0.tiff", "s12.tiff")]
    seen, unseen = grade(GradeConfig(slides=slides, model=tmp_path))
    assert "used in training" in seen.notes[-1]
    assert "never saw ISUP 1, 2, 3, 5" in unseen.notes[-1]


def test_a_second_run_uses_the_cache_and_the_seed_decides_the_model(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("TSOR_HOME", str(tmp_path / "home"))
    encoded, embed = [], examples.embed
    monkeypatch.setattr(examples, "embed", lambda *given: encoded.append(1) or embed(*given))
    first = train(TrainConfig(**lab, out=tmp_path / "first"))
    assert len(encoded) == 24
    again = train(TrainConfig(**lab, out=tmp_path / "again"))
    other = train(TrainConfig(**lab, out=tmp_path / "other", seed=1))
    assert len(encoded) == 24
    assert first.card.head_sha256 == again.card.head_sha256 != other.card.head_sha256

    slides = Path(shutil.copytree(lab["slides"], tmp_path / "moved"))
    write_phantom(make_phantom(0, 77, length_mm=1.5), slides / "s0.tiff")
    train(TrainConfig(**lab | {"slides": slides}, out=tmp_path / "changed"))
    assert len(encoded) == 26


def test_a_model_is_replaced_only_on_request_and_only_by_a_whole_one(lab, tmp_path):
    card = train(TrainConfig(**lab, out=tmp_path)).model / "card.json"
    before = card.read_bytes()
    with pytest.raises(TsorError, match="already exists"):
        train(TrainConfig(**lab, out=tmp_path, seed=1))

    def cancel_late(event):
        if getattr(event, "stage", "") == "Saving the model":
            raise CancelledError

    config = TrainConfig(**lab, out=tmp_path, seed=1, overwrite=True)
    with pytest.raises(CancelledError):
        train(config, cancel_late)
    assert card.read_bytes() == before
    train(config)
    assert card.read_bytes() != before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["left-out.csv", "model"]


def test_a_transformer_can_be_the_encoder(lab, tmp_path):
    encoder = tiny_encoder(tmp_path / "vit.safetensors", "test_vit")
    model = train(TrainConfig(**lab | encoder, out=tmp_path))
    assert (model.card.encoder.patch_px, model.card.encoder.trim) == (160, False)
    (result,) = grade(GradeConfig(slides=[lab["slides"] / "s1.tiff"], model=tmp_path, device="cpu"))
    assert result.runtime == "cpu fp32 (OpenVINO)"
    assert sum(result.probabilities) == pytest.approx(1)


def test_bad_settings_name_their_cause(lab, tmp_path):
    (tmp_path / "few.csv").write_text("slide,isup\ns0,0\ns1,4\n")
    (tmp_path / "weights.pt").write_bytes(b"")
    for change, cause in [
        ({"labels": tmp_path / "few.csv"}, "at least 6 usable slides"),
        ({"encoder": "no_such_net"}, "no encoder named"),
        ({"encoder": "resnet18"}, "does not hold weights for resnet18"),
        ({"encoder_weights": tmp_path / "weights.pt"}, "not a .safetensors file"),
    ]:
        with pytest.raises(TsorError, match=cause):
            train(TrainConfig(**lab | change, out=tmp_path))


def test_a_failed_download_says_what_to_do(lab, tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(TsorError, match="--encoder-weights"):
        train(TrainConfig(**lab | {"encoder_weights": None}, out=tmp_path))


def cases(count, split="train"):
    return [
        Case(str(i), Path(), str(i), i % 6, None, f"{split}{i // 3}", split) for i in range(count)
    ]


@pytest.mark.parametrize("count", [7, 12, 100])
def test_cross_validation_scores_each_slide_once_with_its_patient_held_out(count):
    cohort = cases(count)
    plan = validation.plan_validation(cohort, 0)
    assert sorted(index for _, held_out in plan.rounds for index in held_out) == list(range(count))
    for fitted, held_out in plan.rounds:
        assert not {cohort[i].patient for i in fitted} & {cohort[i].patient for i in held_out}


def test_validation_rows_are_scored_and_not_fitted():
    plan = validation.plan_validation(cases(20) + cases(10, "validation"), 0)
    assert plan.final == list(range(20))
    assert plan.rounds == [(plan.final, list(range(20, 30)))]


def test_figures_match_a_worked_case():
    predicted, truth = np.array([0, 1, 2, 2]), np.array([0, 1, 1, 2])
    logits = np.where(predicted[:, None] > np.arange(5), 9.0, -9.0)
    figures = validation.figures("", logits, truth)
    # One squared step of error in 4 slides, where chance would give 1.25 per slide.
    assert (figures.kappa, figures.accuracy, figures.detection_auc) == (pytest.approx(0.8), 0.75, 1)
    assert validation.temperature(logits, truth) > 2
    assert validation.temperature(logits, predicted) == 1
