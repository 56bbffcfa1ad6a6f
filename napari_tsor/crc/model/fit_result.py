"""What a fitting run hands back. A window can hold it without loading scikit-learn."""

from dataclasses import dataclass

from napari_tsor.crc.config import CrcFitConfig
from napari_tsor.crc.model.files import CrcModel
from napari_tsor.crc.model.patient_risk import PatientResult
from napari_tsor.crc.results import Metrics


@dataclass(frozen=True)
class CrcResult:
    config: CrcFitConfig
    metrics: Metrics
    patients: list[PatientResult]
    """Each with the risk from a model that never saw them."""
    model: CrcModel
