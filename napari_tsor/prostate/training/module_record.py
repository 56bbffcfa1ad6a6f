"""What a module has done so far, as its folder in a run states it."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from napari_tsor.errors import TsorError
from napari_tsor.prostate.model_card import EncoderCard
from napari_tsor.prostate.presets import Module
from napari_tsor.storage import read_versioned, write_file

RECORD_FILE = "record.json"
CHECKPOINT_FILE = "checkpoint.safetensors"
JOB_FILE = "job.json"
PATCH_SET_FILE = "patches.csv"
VIEWS_FILE = "views.jpg"


class ModulePlan(BaseModel):
    """All that decides a module's result. A run resumes only while this stays the same."""

    module: Module
    settings: dict[str, Any]
    encoder: EncoderCard
    cohort: str
    """A hash of the slides' content, labels and splits."""
    previous: "ModulePlan | None" = None

    def difference_from(self, other: "ModulePlan") -> str | None:
        """Describe the first way in which this plan differs from an earlier one, if any."""
        for name, value in other.settings.items():
            if self.settings.get(name) != value:
                return f"{name.replace('_', ' ')} was {value}, and is now {self.settings.get(name)}"
        parts = {
            "encoder": "the encoder has changed",
            "cohort": "the slides or their labels have changed",
            "previous": "the module that it starts from has changed",
        }
        for part, text in parts.items():
            if getattr(self, part) != getattr(other, part):
                return text
        return None


class ModuleRecord(BaseModel):
    """A module's plan, its progress and its figures."""

    format_version: Literal[1] = 1
    plan: ModulePlan
    seen: list[str] = []
    """Fingerprints of the slides that this module, or one before it, learned from."""
    step: int = 0
    steps_per_epoch: int = 1
    losses: list[tuple[float, float]] = []
    """Pairs of epoch and training loss, averaged down to a few hundred points."""
    epochs: list[dict[str, float | None]] = []
    """The validation figures after each epoch."""
    kept_epoch: int | None = None
    confusion: list[list[int]] | None = None
    """Module 3's validation slides, by label and then by grade given."""
    patch_counts: dict[int, int] | None = None
    """The size of Module 1's patch set, by pattern."""
    finished: bool = False

    def save(self, folder: Path) -> None:
        write_file(folder / RECORD_FILE, self.model_dump_json().encode())


def module_folder(run: Path, module: int) -> Path:
    return run / f"module{module}"


def gallery_file(folder: Path, pattern: int) -> Path:
    return folder / f"pattern{pattern}.jpg"


def read_record(folder: Path) -> ModuleRecord | None:
    if not (folder / RECORD_FILE).exists():
        return None
    return read_versioned(folder / RECORD_FILE, ModuleRecord, TsorError)
