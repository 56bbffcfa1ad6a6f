import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from support import read_rows, tiny_encoder
from timm.layers import SwiGLUPacked
from typer.testing import CliRunner

from napari_tsor import (
    CancelledError,
    EvaluateConfig,
    GradeConfig,
    Notice,
    TrainConfig,
    TsorError,
    evaluate,
    grade,
    make_phantom,
    train,
    write_phantom,
)
from napari_tsor.cli.commands import app
from napari_tsor.progress import ignore
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.config import DEFAULT_ENCODER
from napari_tsor.prostate.inference.runtime.base import EncoderWeights
from napari_tsor.prostate.inference.runtime.with_torch import load_encoder
from napari_tsor.prostate.training.data import embed_slide
from napari_tsor.prostate.training.heads import validation
from napari_tsor.prostate.training.pretrained import pretrained_encoder
from napari_tsor.slides.identity import fingerprint
from napari_tsor.slides.screening import screen
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.tissue import Grid

pytestmark = pytest.mark.usefixtures("short_head_fitting")


def test_faults_are_listed_first_and_test_rows_never_encoded(coarse_lab, tmp_path, monkeypatch):
    opened, events, open_slide = [], [], embed_slide.Slide
    monkeypatch.setattr(
        embed_slide, "Slide", lambda path: opened.append(path.stem) or open_slide(path)
    )
    result = train(TrainConfig(**coarse_lab, out=tmp_path), events.append)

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
    assert fingerprint(coarse_lab["slides"] / "s12.tiff") not in card.training.fingerprints
    assert (card.training.slides_per_grade, card.training.patients) == ((6, 0, 0, 0, 6, 0), 6)
    assert card.synthetic
    assert {file.suffix for file in result.model.iterdir()} == {".json", ".safetensors"}

    slides = [coarse_lab["slides"] / name for name in ("s0.tiff", "s12.tiff")]
    seen, unseen = grade(GradeConfig(slides=slides, model=tmp_path))
    assert "used in training" in seen.notes[-1]
    assert "never saw ISUP 1, 2, 3, 5" in unseen.notes[-1]


def test_a_second_run_uses_the_cache_and_the_seed_decides_the_model(
    coarse_lab, tmp_path, monkeypatch
):
    monkeypatch.setenv("TSOR_HOME", str(tmp_path / "home"))
    encoded, embed = [], embed_slide.embed
    monkeypatch.setattr(embed_slide, "embed", lambda *given: encoded.append(1) or embed(*given))
    first = train(TrainConfig(**coarse_lab, out=tmp_path / "first"))
    assert len(encoded) == 24
    again = train(TrainConfig(**coarse_lab, out=tmp_path / "again"))
    other = train(TrainConfig(**coarse_lab, out=tmp_path / "other", seed=1))
    assert len(encoded) == 24
    assert first.card.head_sha256 == again.card.head_sha256 != other.card.head_sha256

    slides = Path(shutil.copytree(coarse_lab["slides"], tmp_path / "moved"))
    write_phantom(make_phantom(0, 77, length_mm=1.5), slides / "s0.tiff")
    train(TrainConfig(**coarse_lab | {"slides": slides}, out=tmp_path / "changed"))
    assert len(encoded) == 26


def test_a_model_is_replaced_only_on_request_and_only_by_a_whole_one(coarse_lab, tmp_path):
    card = train(TrainConfig(**coarse_lab, out=tmp_path)).model / "card.json"
    before = card.read_bytes()
    with pytest.raises(TsorError, match="already exists"):
        train(TrainConfig(**coarse_lab, out=tmp_path, seed=1))

    def cancel_late(event):
        if getattr(event, "stage", "") == "Saving the model":
            raise CancelledError

    config = TrainConfig(**coarse_lab, out=tmp_path, seed=1, overwrite=True)
    scoring = {
        "slides": coarse_lab["slides"],
        "labels": coarse_lab["labels"],
        "out": tmp_path / "evaluation",
    }
    evaluate(EvaluateConfig(models=[tmp_path], **scoring))
    with pytest.raises(CancelledError):
        train(config, cancel_late)
    assert (tmp_path / "evaluation/report.html").exists()
    assert card.read_bytes() == before
    mine = [card.with_name("notes.txt"), tmp_path / "module3/mine.safetensors"]
    for file in mine:
        file.write_text("mine")
    train(config.model_copy(update={"seed": 2}))
    assert card.read_bytes() != before
    assert [file.read_text() for file in mine] == ["mine", "mine"]
    assert not (tmp_path / "evaluation/report.html").exists()
    assert [path.name for path in tmp_path.glob("*model*")] == ["model"]
    assert not list(tmp_path.glob(".*"))


def test_an_unforeseen_error_leaves_only_its_slide_out(coarse_lab, tmp_path, monkeypatch):
    opening = Slide.__init__

    def open_all_but_one(slide, path, **options):
        if path.stem == "s3":
            raise IndexError("odd")
        opening(slide, path, **options)

    monkeypatch.setattr(Slide, "__init__", open_all_but_one)
    result = train(TrainConfig(**coarse_lab, out=tmp_path))
    assert "IndexError: odd" in {one.slide: one.detail for one in result.left_out}["s3"]
    assert sum(result.card.training.slides_per_grade) == 11


def test_a_transformer_can_be_the_encoder(coarse_lab, tmp_path):
    encoder = tiny_encoder(tmp_path / "vit.safetensors", "test_vit")
    model = train(TrainConfig(**coarse_lab | encoder, out=tmp_path))
    assert (model.card.encoder.patch_px, model.card.encoder.trim) == (160, False)
    (result,) = grade(
        GradeConfig(slides=[coarse_lab["slides"] / "s1.tiff"], model=tmp_path, device="cpu")
    )
    assert result.runtime == "cpu fp32 (OpenVINO)"
    assert sum(result.probabilities) == pytest.approx(1)


def test_bad_settings_name_their_cause(lab, tmp_path):
    (tmp_path / "few.csv").write_text("slide,isup\ns0,0\ns1,4\n")
    (tmp_path / "weights.pt").write_bytes(b"")
    (tmp_path / "own").mkdir()
    (tmp_path / "own/split.csv").write_text("mine")
    with pytest.raises(TsorError, match=r"split\.csv already exists"):
        train(TrainConfig(**lab, out=tmp_path / "own"))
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


def slides(count, split="train"):
    return [
        LabelledSlide(str(i), Path(), str(i), i % 6, None, None, split, group=f"{split}{i // 3}")
        for i in range(count)
    ]


@pytest.mark.parametrize("count", [7, 12, 100])
def test_cross_validation_scores_each_slide_once_with_its_patient_held_out(count):
    cohort = slides(count)
    folds = validation.folds(cohort, 0)
    assert sorted(index for _, held_out in folds for index in held_out) == list(range(count))
    for fitted, held_out in folds:
        assert not {cohort[i].group for i in fitted} & {cohort[i].group for i in held_out}


def test_validation_rows_are_scored_and_not_fitted(coarse_lab, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_tsor.prostate.training.build_model.MIN_VALIDATION_SLIDES", 2)
    (labels := tmp_path / "labels.csv").write_text(
        coarse_lab["labels"].read_text().replace("test", "val")
    )
    card = train(TrainConfig(**coarse_lab | {"labels": labels}, out=tmp_path)).card
    assert (card.validation.method, card.validation.slides) == ("the validation split", 2)
    assert sum(card.training.slides_per_grade) == 12


def test_figures_match_a_worked_case():
    predicted, truth = np.array([0, 1, 2, 2]), np.array([0, 1, 1, 2])
    logits = np.where(predicted[:, None] > np.arange(5), 9.0, -9.0)
    figures = validation.figures("", logits, truth)
    # One squared step of error in 4 slides, where chance would give 1.25 per slide.
    assert (figures.kappa, figures.accuracy, figures.detection_auc) == (pytest.approx(0.8), 0.75, 1)
    assert validation.temperature(logits, truth) > 2
    assert validation.temperature(logits, predicted) == 1


def test_a_hub_folder_brings_its_own_size_resolution_and_normalisation(lab, tmp_path):
    """Like several pathology models, it leaves its layer scale and SwiGLU out of its config."""
    arguments = {"init_values": 1e-5, "mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
    network = timm.create_model("test_vit", img_size=64, depth=2, num_classes=0, **arguments).eval()
    safetensors.torch.save_file(network.state_dict(), tmp_path / "model.safetensors")
    own = {"input_size": [3, 64, 64], "mean": [0.7, 0.5, 0.6], "std": [0.2, 0.3, 0.2]}
    published = {"architecture": "test_vit", "model_args": {"depth": 2}, "pretrained_cfg": own}
    (tmp_path / "config.json").write_text(json.dumps(published))
    settings = lab | {"encoder": str(tmp_path), "encoder_weights": None, "out": tmp_path / "run"}
    with pytest.raises(TsorError, match="--encoder-mpp"):
        train(TrainConfig(**settings))
    result = train(TrainConfig(**settings, encoder_mpp=2.5))
    encoder = result.card.encoder
    assert (encoder.patch_px, encoder.mpp, encoder.mean) == (64, 2.5, (0.7, 0.5, 0.6))

    pixels = torch.randint(256, (1, 64, 64, 3))
    loaded = load_encoder(EncoderWeights(encoder, result.model / "encoder.safetensors"))
    scaled = (pixels / 255 - torch.tensor(own["mean"])) / torch.tensor(own["std"])
    expected = network.forward_features(scaled.permute(0, 3, 1, 2))[:, 1:].mean(dim=1)
    torch.testing.assert_close(loaded(pixels, torch.ones(1, 4, 4))[0], expected, atol=1e-4, rtol=0)
    (graded,) = grade(GradeConfig(slides=[lab["slides"] / "s1.tiff"], model=result.model))
    with Slide(lab["slides"] / "s1.tiff") as slide:
        usual = screen(slide, slide.pixel_size, Grid(1.94, 256))
    assert graded.tissue_mm2 == pytest.approx(usual.area_mm2, rel=0.03)

    published["model_args"]["checkpoint_path"] = "weights.pt"
    (tmp_path / "config.json").write_text(json.dumps(published))
    with pytest.raises(TsorError, match="cannot be used"):
        train(TrainConfig(**settings, encoder_mpp=2.5, overwrite=True))


def test_a_timm_model_is_found_on_the_hub_by_name():
    config = TrainConfig(slides=".", out=".", encoder=f"hf-hub:timm/{DEFAULT_ENCODER}")
    card = pretrained_encoder(config, ignore).card
    assert (card.name, card.patch_px, card.mpp) == ("efficientnet_b1", 240, 1.94)
    assert card.sha256 == pretrained_encoder(TrainConfig(slides=".", out="."), ignore).card.sha256


def test_the_command_that_a_config_shows_gives_that_config(lab, tmp_path, monkeypatch):
    extra = {"preset": "paper", "epochs": (3, 4, 5), "stain_weight": 0, "loss": "cross-entropy"}
    config = TrainConfig(
        **lab, **extra, out=tmp_path / "it's $x", alone=True, columns={"isup": "G g"}
    )
    given = []
    monkeypatch.setattr(
        "napari_tsor.train", lambda config, _: given.append(config) or 1 / 0, raising=False
    )
    CliRunner().invoke(app, shlex.split(config.command())[1:])
    assert given == [config]
    with pytest.raises(ValueError, match="paper or best"):
        TrainConfig(**lab, out=tmp_path, module=2)
