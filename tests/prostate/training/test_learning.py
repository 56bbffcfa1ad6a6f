"""Each module teaches its encoder to see a planted signal.

The signal is in the blue channel alone, and the encoder starts with no weight on blue. The slides
come in pairs that are otherwise the same, so no head can beat chance unless the encoder learns.
"""

import numpy as np
import pytest
import torch
from sklearn.linear_model import RidgeClassifier
from support import tiny_encoder

from napari_tsor import TrainConfig
from napari_tsor.progress import ignore
from napari_tsor.prostate.presets import ModuleSettings
from napari_tsor.prostate.training.data.patch_cache import Cut
from napari_tsor.prostate.training.engine.ddp import TrainingGroup
from napari_tsor.prostate.training.engine.job import ModuleJob, TrainingSlide
from napari_tsor.prostate.training.engine.run_module import new_task
from napari_tsor.prostate.training.engine.trainer import Trainer
from napari_tsor.prostate.training.module_record import ModulePlan, ModuleRecord
from napari_tsor.prostate.training.pretrained import pretrained_encoder

SIDE, PATCHES = 32, 4
MASKS = np.ones((PATCHES, 8, 8), bool)


class PlantedCut(Cut):
    """A slide's patches, held in memory."""

    pixels: object

    def read(self, indices):
        return self.pixels[list(indices)], MASKS[list(indices)]


def slide_of(pixels, isup, patterns):
    cut = PlantedCut(
        file="unused",
        cells=[(0, column) for column in range(PATCHES)],
        shares=[1] * PATCHES,
        pixels=pixels.clip(0, 255).astype(np.uint8),
    )
    return TrainingSlide(name="", fingerprint="", isup=isup, patterns=patterns, cuts=[cut])


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    settings = tiny_encoder(tmp_path_factory.mktemp("encoder") / "tiny.safetensors")
    return pretrained_encoder(TrainConfig(slides=".", out=".", **settings), ignore)


def paired_slides(pairs, tumour_patches, seed):
    """Benign slides, each followed by a 4+4 copy whose first patches have more blue."""
    random, slides = np.random.default_rng(seed), []
    for _ in range(pairs):
        pixels = random.normal(120, 20, (PATCHES, SIDE, SIDE, 3))
        slides.append(slide_of(pixels, 0, (0, 0, 0)))
        pixels[:tumour_patches, ..., 2] += 80
        slides.append(slide_of(pixels, 4, (0, 1, 0)))
    return slides


def trainer_for(module, weights, train, validation, folder, **settings):
    rates = {"learning_rate": 3e-3, "head_learning_rate": 1e-2}
    job = ModuleJob(
        module=module,
        settings=ModuleSettings(**rates, **settings),
        seed=0,
        full_precision=True,
        encoder=weights.card.model_copy(update={"patch_px": SIDE}),
        encoder_file=weights.file,
        train=train,
        validation=validation,
        patch_set=[(slide, patch) for slide in range(len(train)) for patch in range(PATCHES)],
    )
    record = ModuleRecord(
        plan=ModulePlan(module=module, settings={}, encoder=job.encoder, cohort="")
    )
    task = new_task(job, TrainingGroup(torch.device("cpu")))
    with torch.no_grad():  # Module 2's teacher keeps its sight, and so has something to teach
        task.encoder.encoder.backbone.conv_stem.weight[:, 2] = 0
    return Trainer(task, record, folder, ignore)


@pytest.mark.parametrize(("module", "figure"), [(1, "F1"), (3, "kappa")])
def test_modules_1_and_3_find_the_signal_from_slide_labels(weights, tmp_path, module, figure):
    train, held_out = paired_slides(64, 2, seed=0), paired_slides(12, 2, seed=1)
    trainer = trainer_for(module, weights, train, held_out, tmp_path, epochs=2, benign_slides=True)
    assert trainer.fit().epochs[-1][figure] > 0.9  # chance is 2/3 for F1, and 0 for kappa


def test_module_2_finds_the_signal_without_labels(weights, tmp_path):
    train, held_out = paired_slides(40, PATCHES, seed=0), paired_slides(12, PATCHES, seed=1)
    settings = {"epochs": 2, "batch_size": 16, "stain_weight": 0}
    trainer = trainer_for(2, weights, train, held_out, tmp_path, **settings)
    record = trainer.fit()
    assert record.losses[-1][1] < 0.6 * record.losses[0][1]

    def embeddings_and_grades(slides):
        pixels = torch.tensor(np.concatenate([slide.cuts[0].pixels for slide in slides]))
        with torch.no_grad():
            embeddings = trainer.task.eval().encoder((pixels, torch.ones(len(pixels), 8, 8)))
        return embeddings.numpy(), np.repeat([slide.isup for slide in slides], PATCHES)

    probe = RidgeClassifier().fit(*embeddings_and_grades(train))
    assert probe.score(*embeddings_and_grades(held_out)) > 0.75  # a blind encoder gives 0.5
