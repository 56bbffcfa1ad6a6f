"""What each preset does."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict

Preset = Literal["quick", "paper", "best"]
Module = Literal[1, 2, 3]
Loss = Literal["ordinal", "cross-entropy"]

MODULE_NAMES: dict[Module, str] = {1: "Label patches", 2: "Pre-train", 3: "Train grader"}


class ModuleSettings(BaseModel):
    """The training settings of one module."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    epochs: int
    batch_size: int = 8
    """The number of slides in a batch, or of patches in Module 2."""
    learning_rate: float = 3e-4
    """The learning rate of the encoder, and of the heads unless they have their own."""
    head_learning_rate: float | None = None
    bag_size: int = 36
    """How many of a slide's darkest patches are trained on."""
    grids: int = 1
    """How many grids a training slide is cut on. All but the first are shifted."""
    augmentation: Literal["paper", "strong"] = "paper"
    top_k: int = 2
    benign_slides: bool = False
    """Whether Module 1 learns from benign slides too."""
    patches_per_class: int = 4000
    stain_weight: float = 0.02
    loss: Loss = "ordinal"
    pattern_weight: float = 0
    """The weight with which Module 1's loss is added to Module 3's."""


@dataclass(frozen=True)
class PresetSettings:
    """The modules that a preset runs, and their settings."""

    chain: tuple[Module, ...]
    """The modules that run when none is named."""
    modules: dict[Module, ModuleSettings] = field(default_factory=dict)
    """The settings of each module. There are none if the encoder stays frozen."""
    draws_test_split: bool = False
    """Whether a table with no split gets the split of the paper's Table 1."""
    refits_head: bool = True
    """Whether the grade head is fitted on the final encoder, where glass can be trimmed off."""


FROZEN = ModuleSettings(epochs=12, batch_size=16, learning_rate=2e-3, benign_slides=True)
"""The settings of heads that are fitted on cached embeddings."""

_PAPER: dict[Module, ModuleSettings] = {
    1: ModuleSettings(epochs=35),
    2: ModuleSettings(epochs=50, batch_size=40),
    3: ModuleSettings(epochs=30),
}
_BEST = ModuleSettings(
    epochs=8,
    batch_size=4,
    head_learning_rate=1e-3,
    grids=2,
    augmentation="strong",
    top_k=3,
    benign_slides=True,
    pattern_weight=1,
)
PRESETS: dict[Preset, PresetSettings] = {
    "quick": PresetSettings((3,)),
    "paper": PresetSettings((1, 2, 3), _PAPER, draws_test_split=True, refits_head=False),
    "best": PresetSettings((3,), {1: _BEST, 2: _PAPER[2], 3: _BEST}),
}
