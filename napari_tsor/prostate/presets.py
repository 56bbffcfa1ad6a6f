"""What each preset does."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict

Preset = Literal["quick", "paper", "best"]
Module = Literal[1, 2, 3]
Loss = Literal["ordinal", "cross-entropy"]

MODULE_NAMES: dict[Module, str] = {1: "Label patches", 2: "Pre-train", 3: "Train grader"}


class ModuleSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    epochs: int
    batch_size: int = 8
    """Slides; in Module 2, patches."""
    learning_rate: float = 3e-4
    """Of the encoder, and of the heads unless they have their own."""
    head_learning_rate: float | None = None
    bag_size: int = 36
    grids: int = 1
    augmentation: Literal["paper", "strong"] = "paper"
    top_k: int = 2
    benign_slides: bool = False
    """Whether Module 1 learns from them."""
    patches_per_class: int = 4000
    stain_weight: float = 0.02
    loss: Loss = "ordinal"
    pattern_weight: float = 0
    """Of Module 1's loss, when Module 3 learns from it too."""


@dataclass(frozen=True)
class PresetSettings:
    chain: tuple[Module, ...]
    """The modules that run when none is named."""
    modules: dict[Module, ModuleSettings] = field(default_factory=dict)
    """Empty where the encoder stays frozen."""
    draws_test_split: bool = False
    refits_head: bool = True
    """Whether the grade head is fitted on the final encoder, where glass can be trimmed off."""


FROZEN = ModuleSettings(epochs=12, batch_size=16, learning_rate=2e-3, benign_slides=True)
"""Of heads that are fitted on cached embeddings."""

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
