"""All that a process needs to take part in a module. The leader writes it into the run."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from napari_tsor.prostate.model_card import EncoderCard
from napari_tsor.prostate.presets import Module, ModuleSettings
from napari_tsor.prostate.training.data.patch_cache import Cut


class TrainingSlide(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    name: str
    fingerprint: str
    isup: int
    patterns: tuple[float, ...]
    cuts: list[Cut]
    """The plain grid first."""


class ModuleJob(BaseModel):
    """It has no field for test slides, so none can reach a module."""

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
        """Randomness follows from its purpose, so neither resuming nor a group's size changes it."""
        return np.random.default_rng([self.seed, self.module, len(purpose), *purpose])
