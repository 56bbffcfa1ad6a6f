"""Grade prostate biopsies in napari. For research use; not a certified medical device."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from napari_tsor.caches import clear_caches as clear_caches
    from napari_tsor.caches import list_caches as list_caches
    from napari_tsor.crc.config import CrcFitConfig as CrcFitConfig
    from napari_tsor.crc.config import CrcPredictConfig as CrcPredictConfig
    from napari_tsor.crc.fit import crc_fit as crc_fit
    from napari_tsor.crc.predict import crc_predict as crc_predict
    from napari_tsor.errors import CancelledError as CancelledError
    from napari_tsor.errors import TsorError as TsorError
    from napari_tsor.jobs.demo import prepare_demo as prepare_demo
    from napari_tsor.progress import Notice as Notice
    from napari_tsor.progress import Progress as Progress
    from napari_tsor.prostate.batch.job import grade as grade
    from napari_tsor.prostate.batch.job import grade_each as grade_each
    from napari_tsor.prostate.case_report.export import export_worklist as export_worklist
    from napari_tsor.prostate.config import AblationConfig as AblationConfig
    from napari_tsor.prostate.config import EvaluateConfig as EvaluateConfig
    from napari_tsor.prostate.config import ExportConfig as ExportConfig
    from napari_tsor.prostate.config import GradeConfig as GradeConfig
    from napari_tsor.prostate.config import LabelColumns as LabelColumns
    from napari_tsor.prostate.config import TrainConfig as TrainConfig
    from napari_tsor.prostate.evaluation.job import evaluate as evaluate
    from napari_tsor.prostate.findings.conclusion import corrected as corrected
    from napari_tsor.prostate.findings.corrections import Corrections as Corrections
    from napari_tsor.prostate.findings.result import SlideResult as SlideResult
    from napari_tsor.prostate.findings.statement import statement as statement
    from napari_tsor.prostate.model_card import read_card as read_card
    from napari_tsor.prostate.training.ablation import ablate as ablate
    from napari_tsor.prostate.training.job import resume as resume
    from napari_tsor.prostate.training.job import train as train
    from napari_tsor.prostate.training.run_folder import Run as Run
    from napari_tsor.samples.crc_cohort import simulate_cohort as simulate_cohort
    from napari_tsor.samples.phantom import make_phantom as make_phantom
    from napari_tsor.samples.phantom import write_phantom as write_phantom
    from napari_tsor.slides.info import slide_info as slide_info

# Each name loads its module on first use, which keeps this import instant.
_MODULES = {
    "caches": ["clear_caches", "list_caches"],
    "crc.config": ["CrcFitConfig", "CrcPredictConfig"],
    "crc.fit": ["crc_fit"],
    "crc.predict": ["crc_predict"],
    "errors": ["CancelledError", "TsorError"],
    "jobs.demo": ["prepare_demo"],
    "progress": ["Notice", "Progress"],
    "prostate.batch.job": ["grade", "grade_each"],
    "prostate.case_report.export": ["export_worklist"],
    "prostate.config": [
        "AblationConfig",
        "EvaluateConfig",
        "ExportConfig",
        "GradeConfig",
        "LabelColumns",
        "TrainConfig",
    ],
    "prostate.evaluation.job": ["evaluate"],
    "prostate.findings.conclusion": ["corrected"],
    "prostate.findings.corrections": ["Corrections"],
    "prostate.findings.result": ["SlideResult"],
    "prostate.findings.statement": ["statement"],
    "prostate.model_card": ["read_card"],
    "prostate.training.ablation": ["ablate"],
    "prostate.training.job": ["resume", "train"],
    "prostate.training.run_folder": ["Run"],
    "samples.crc_cohort": ["simulate_cohort"],
    "samples.phantom": ["make_phantom", "write_phantom"],
    "slides.info": ["slide_info"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["__version__", *(name for names in _MODULES.values() for name in names)]
