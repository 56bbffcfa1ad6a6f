"""All that a process needs to take part in a module. The leader writes it into the run."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from napari_tsor.prostate.model_card import EncoderCard
from napari_tsor.prostate.presets import Module, ModuleSettings
from napari_tsor.prostate.training.data.patch_cache import Cut


class TrainingSlide(BaseModel):
    """A slide's labels, and where its cached patches are."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    name: str
    fingerprint: str
    isup: int
    patterns: tuple[float, ...]
    cuts: list[Cut]
    """The slide's patches on each grid, with the plain grid first."""


class ModuleJob(BaseModel):
    """One module's settings and slides. It has no field for test slides, so none can reach it."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    format_version: Literal[1] = 1
    module: Module
    settings: ModuleSettings
    seed: int
    full_precision: bool
    encoder: EncoderCard
    encoder_file: Path
    train: list[TrainingSlide]
    validation: list[TrainingSlide]
    patch_set: list[tuple[int, int]] = []
    """Module 2's patches: a position in `train`, and one in that slide's plain cut."""

    def random(self, *purpose: int) -> np.random.Generator:
        """Return a generator that depends only on the seed, the module and `purpose`.

        So neither resuming nor the number of processes changes what is drawn.
        """
        return np.random.default_rng([self.seed, self.module, len(purpose), *purpose])
