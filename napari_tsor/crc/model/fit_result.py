"""The result of a fitting run. A window can hold it without loading scikit-learn."""

from dataclasses import dataclass

from napari_tsor.crc.config import CrcFitConfig
from napari_tsor.crc.model.files import CrcModel
from napari_tsor.crc.model.patient_risk import PatientResult
from napari_tsor.crc.results import Metrics


@dataclass(frozen=True)
class CrcResult:
    """The result of `crc_fit`.

    Attributes
    ----------
    config : CrcFitConfig
        The settings of the run.
    metrics : Metrics
        Every test result, as in `metrics.json`. `horizons["5"]` holds those at five years.
    patients : list of PatientResult
        Each patient, with the risk from a model that never saw them.
    model : CrcModel
        The final model, for use on new patients.
    """

    config: CrcFitConfig
    metrics: Metrics
    patients: list[PatientResult]
    model: CrcModel
