"""Which modules a run carries out, what each starts from, and whether that is safe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_tsor.errors import TsorError
from napari_tsor.progress import Listener, Notice
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.gleason import PATTERNS
from napari_tsor.prostate.model_card import ENCODER_FILE, HEAD_FILE, EncoderCard
from napari_tsor.prostate.presets import Module
from napari_tsor.prostate.training.cohort import cohort_hash
from napari_tsor.prostate.training.module_record import (
    CHECKPOINT_FILE,
    JOB_FILE,
    PATCH_SET_FILE,
    RECORD_FILE,
    VIEWS_FILE,
    ModulePlan,
    ModuleRecord,
    gallery_file,
    module_folder,
    read_record,
)

_WEIGHTS = (CHECKPOINT_FILE, ENCODER_FILE, HEAD_FILE)
_ALONE = {
    2: "Module 2 has no patch set from Module 1, so it uses the patches with most tissue.",
    3: "Module 3 has no encoder from Module 2, so it starts from the published weights.",
}


@dataclass
class Stage:
    """One module of a run, with its folder and its record."""

    module: Module
    folder: Path
    record: ModuleRecord
    source: Path | None
    """The folder of the module that this one starts from."""
    inherited: Sequence[str]
    """The fingerprints of the slides that the modules of an earlier start learned from."""


def plan_stages(
    config: TrainConfig, slides: Sequence[LabelledSlide], encoder: EncoderCard, listener: Listener
) -> list[Stage]:
    """Return a stage for each module to run, and clear outdated ones if `overwrite` is set.

    Nothing on disk changes unless every stage can go ahead.
    """
    source, previous = _starting_point(config, slides, encoder)
    if source:
        listener(Notice(f"Module {config.modules[0]} starts from {source}."))
    elif config.preset_settings.draws_test_split and config.modules[0] in _ALONE:
        listener(Notice(_ALONE[config.modules[0]]))
    stages, outdated = [], []
    inherited = previous.seen if previous else []
    for module in config.modules:
        folder = module_folder(config.out, module)
        plan = ModulePlan(
            module=module,
            settings=config.deciding_settings(module),
            encoder=encoder,
            cohort=cohort_hash([slide for slide in slides if slide.split != "test"]),
            previous=previous.plan if previous else None,
        )
        seen = {slide.fingerprint for slide in slides if slide.split == "train"}
        record = ModuleRecord(plan=plan, seen=sorted(seen.union(inherited)))
        stored = _work_in(folder)
        difference = plan.difference_from(stored.plan) if stored else None
        if stored and difference:
            if not config.overwrite:
                raise TsorError(
                    f"{folder} already exists, and was made another way: {difference}. Choose "
                    "another folder, or pass --overwrite."
                )
            outdated.append((folder, stored))
        elif stored:
            record = stored
        stages.append(Stage(module, folder, record, source, inherited))
        source, previous = folder, record
    for folder, stored in outdated:
        _clear(folder, stored)
    return stages


def _clear(folder: Path, record: ModuleRecord) -> None:
    """Delete what a module wrote, in an order that leaves a sound folder after a kill."""
    ModuleRecord(plan=record.plan, seen=record.seen).save(folder)
    for name in (*_WEIGHTS, PATCH_SET_FILE, VIEWS_FILE, JOB_FILE):
        (folder / name).unlink(missing_ok=True)
    for pattern in PATTERNS:
        gallery_file(folder, pattern).unlink(missing_ok=True)
    (folder / RECORD_FILE).unlink()


def _work_in(folder: Path) -> ModuleRecord | None:
    """Return the record of a module that has finished or saved weights, or else None."""
    record = read_record(folder)
    has_weights = any((folder / name).exists() for name in _WEIGHTS)
    if record is None and has_weights:
        raise TsorError(f"{folder} holds weights but no {RECORD_FILE}. Choose another folder.")
    return record if record and (record.finished or has_weights) else None


def _starting_point(
    config: TrainConfig, slides: Sequence[LabelledSlide], encoder: EncoderCard
) -> tuple[Path | None, ModuleRecord | None]:
    """Return the folder and the record of the module that the run starts from, if there is one."""
    before = config.modules[0] - 1
    if config.alone or not before:
        return None, None
    run = config.start_from or config.out
    folder = run if run.name == f"module{before}" else module_folder(run, before)
    record = _work_in(folder)
    if record is None and config.start_from is None:
        return None, None
    if record is None or not record.finished:
        raise TsorError(
            f"Module {before} has not finished in {run}. Finish it first, or pass --alone."
        )
    if (record.plan.encoder.sha256, record.plan.encoder.grid) != (encoder.sha256, encoder.grid):
        raise TsorError(
            f"Module {before} in {run} used another encoder ({record.plan.encoder.name}). Choose "
            "the same one, or pass --alone."
        )
    seen = set(record.seen)
    leaked = [slide for slide in slides if slide.split != "train" and slide.fingerprint in seen]
    if leaked:
        raise TsorError(
            f'Module {before} in {run} learned from slides that this run holds out, such as "'
            f'{leaked[0].name}". Use the same preset and label table for both, or pass --alone.'
        )
    return folder, record
