"""A module's whole state in one file, so that a kill leaves either the old state or the new."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from napari_tsor.errors import TsorError
from napari_tsor.prostate.training.module_record import CHECKPOINT_FILE, ModuleRecord
from napari_tsor.storage import write_file


def save_tensors(file: Path, tensors: dict[str, Tensor], **metadata: str) -> None:
    """Write tensors from any device into a safetensors file."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_file(file, safetensors.torch.save(plain, metadata or None))


@dataclass
class TrainingState:
    """Everything that a stopped module needs in order to go on."""

    network: nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    record: ModuleRecord
    kept: dict[str, Tensor] = field(default_factory=dict)
    """The network's weights at the best epoch so far."""
    kept_score: float | None = None
    recent_losses: list[float] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        parts = {"network": self.network.state_dict(), "kept": self.kept}
        parts |= {str(i): state for i, state in self.optimiser.state_dict()["state"].items()}
        tensors = {f"{part}/{name}": parts[part][name] for part in parts for name in parts[part]}
        rest = json.dumps([self.scaler.state_dict(), self.kept_score, self.recent_losses])
        save_tensors(
            folder / CHECKPOINT_FILE, tensors, record=self.record.model_dump_json(), rest=rest
        )

    def restore(self, folder: Path) -> bool:
        """Load the folder's checkpoint, and return whether there was one."""
        file = folder / CHECKPOINT_FILE
        if not file.exists():
            return False
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safetensors.safe_open(file, "pt") as stored:
                self.record = ModuleRecord.model_validate_json(stored.metadata()["record"])
                scaler, self.kept_score, self.recent_losses = json.loads(stored.metadata()["rest"])
                for key in stored.keys():  # noqa: SIM118
                    part, name = key.split("/")
                    parts[part][name] = stored.get_tensor(key).clone()
            self.network.load_state_dict(parts.pop("network"))
        except (
            safetensors.SafetensorError,
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
        ) as error:
            raise TsorError(
                f"{file} is damaged. Delete it to start this module again; the others are kept."
            ) from error
        self.kept = parts.pop("kept", {})
        moments = {int(index): state for index, state in parts.items()}
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})
        if scaler:
            self.scaler.load_state_dict(scaler)
        return True
