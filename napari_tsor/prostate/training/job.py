"""The training job: from slides and slide-level labels to a model folder."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_tsor.errors import TsorError
from napari_tsor.progress import Listener, Notice, ignore
from napari_tsor.prostate.cohorts.cohort import Cohort
from napari_tsor.prostate.cohorts.label_table import LeftOutRow
from napari_tsor.prostate.config import EvaluateConfig, TrainConfig
from napari_tsor.prostate.evaluation.results import JOB_NAME, read_evaluation
from napari_tsor.prostate.gleason import PATTERNS, pattern_name
from napari_tsor.prostate.inference.runtime.base import EncoderWeights
from napari_tsor.prostate.inference.runtime.devices import choose_device
from napari_tsor.prostate.model_card import (
    CARD_FILE,
    ENCODER_FILE,
    HEAD_FILE,
    ModelCard,
    check_files,
)
from napari_tsor.prostate.training import build_model, galleries
from napari_tsor.prostate.training.cohort import (
    require_enough,
    training_cohort,
    write_left_out,
    write_split,
)
from napari_tsor.prostate.training.data import patch_set
from napari_tsor.prostate.training.data.embed_cohort import embed_slides
from napari_tsor.prostate.training.engine import run_module
from napari_tsor.prostate.training.engine.ddp import TrainingGroup, is_follower, join_group
from napari_tsor.prostate.training.heads.fitting import Example
from napari_tsor.prostate.training.module_jobs import cut_slides, module_job
from napari_tsor.prostate.training.module_record import CHECKPOINT_FILE, VIEWS_FILE
from napari_tsor.prostate.training.plan import Stage, plan_stages
from napari_tsor.prostate.training.pretrained import pretrained_encoder
from napari_tsor.prostate.training.run_folder import (
    EVALUATION_FOLDER,
    LEFT_OUT_FILE,
    SPLIT_FILE,
    Run,
)
from napari_tsor.prostate.tsor.module1 import balance, pseudo_label
from napari_tsor.storage import prepare_output, remove_drafts, replacing_files, sha256_of


@dataclass(frozen=True)
class TrainResult:
    """What a training run made.

    Attributes
    ----------
    model : Path or None
        The model's folder. It is None after Module 1 or 2 alone.
    card : ModelCard or None
        The model's description and validation figures. It is None whenever `model` is.
    left_out : tuple of LeftOutRow
        The rows of the label table that were not used, each with its reason.
    """

    model: Path | None
    card: ModelCard | None
    left_out: tuple[LeftOutRow, ...]


def train(
    config: TrainConfig, listener: Listener = ignore, *, keep_finished: bool = False
) -> TrainResult:
    """Train a grader from slides and their labels, and save it in `config.out / "model"`.

    Test slides reach no module. A run that was stopped or killed goes on from its last checkpoint.

    Parameters
    ----------
    config : TrainConfig
        The slides, the labels, the run's folder and the settings.
    listener : callable, optional
        Receives each `Progress` and `Notice`. It can raise `CancelledError` to stop the run.
    keep_finished : bool, default=False
        Whether to return a model that the folder already holds, if it was made from the same
        slides and settings. Otherwise such a model is an error, unless `config.overwrite` is set.

    Returns
    -------
    TrainResult
        The model's folder as `model`, its `card`, and the rows that were `left_out`.
    """
    return _train(config, listener, config.overwrite or keep_finished, keep_finished)


def resume(run: Path, listener: Listener = ignore, *, scheduler: str | None = None) -> TrainResult:
    """Go on with a run that was stopped or killed, with the settings that it was started with.

    Parameters
    ----------
    run : Path
        The run's folder.
    listener : callable, optional
        Receives each `Progress` and `Notice`. It can raise `CancelledError` to stop the run.
    scheduler : str, optional
        The address of a Dask scheduler. A run does not remember the one that it started with.

    Returns
    -------
    TrainResult
        The same as `train` returns.
    """
    config = Run(run).config()
    if config is None:
        raise TsorError(f"{run} is not a training run: it has no run.json.")
    if Run(run).is_finished():
        raise TsorError(f"The run in {run} has finished; there is nothing to resume.")
    config = TrainConfig.model_validate(dict(config) | {"scheduler": scheduler})
    return _train(config, listener, replace_model=True, keep_finished=True)


def _train(
    config: TrainConfig, listener: Listener, replace_model: bool, keep_finished: bool
) -> TrainResult:
    run = Run(config.out)
    if is_follower():
        run_module.follow(run.folder, choose_device(config.device))
        raise SystemExit
    cohort = training_cohort(config, listener)
    device = choose_device(config.device)
    if config.evaluate and not any(slide.split == "test" for slide in cohort.slides):
        raise TsorError("There is nothing to evaluate on: no row of the table is marked test.")
    if not run.has_config:  # so any files with these names are the user's own
        for name in (SPLIT_FILE, LEFT_OUT_FILE):
            prepare_output(run.folder / name, overwrite=config.overwrite)
    if 3 in config.modules:
        _check_model_folder(run.model, replace_model)
    with run.claim(listener) as report:
        remove_drafts(run.folder)
        result = _Training(config, cohort, device, report).run(keep_finished)
        if config.evaluate and result.model:
            from napari_tsor.prostate.evaluation.job import evaluate

            shared = config.model_dump(
                include={"slides", "mpp", "force_mpp", "device", "scheduler"}
            )
            shared |= {"labels": run.folder / SPLIT_FILE, "out": run.folder / EVALUATION_FOLDER}
            scoring = EvaluateConfig(models=[result.model], overwrite=True, **shared)
            report(Notice(evaluate(scoring, report).summary()))
    return result


def _check_model_folder(folder: Path, replace_model: bool) -> None:
    has_weights = (folder / ENCODER_FILE).exists() or (folder / HEAD_FILE).exists()
    if (folder / CARD_FILE).is_file():
        prepare_output(folder, overwrite=replace_model)
    elif has_weights or folder.is_file():
        raise TsorError(f"{folder} exists and is not a model. Choose another output folder.")


class _Training:
    """One start of a run: its planned modules, and the slides that are still usable."""

    def __init__(
        self, config: TrainConfig, cohort: Cohort, device: str, listener: Listener
    ) -> None:
        self.config, self.device, self.listener = config, device, listener
        self.slides = [slide for slide in cohort.slides if slide.split != "test"]
        self.left_out = cohort.left_out
        self.published = pretrained_encoder(config, listener)
        self.stages = plan_stages(config, cohort.slides, self.published.card, listener)
        Run(config.out).save_config(config)
        write_split(config, cohort)
        write_left_out(config, self.left_out, listener)

    def run(self, keep_finished: bool) -> TrainResult:
        config = self.config
        with join_group(self.device, config.processes, config.out) as group:
            for stage in self.stages:
                if config.trains_encoder and not (stage.folder / ENCODER_FILE).exists():
                    self._train_encoder(stage, group)
                if stage.module == 1 and not stage.record.finished:
                    self._label_patches(stage)
                if stage.module < 3:
                    self._close(stage)
            group.announce(0)
        last = self.stages[-1]
        if last.module < 3:
            return TrainResult(None, None, self.left_out)
        kept = Run(config.out).model
        if keep_finished and last.record.finished and (kept / CARD_FILE).exists():
            return TrainResult(kept, check_files(kept), self.left_out)
        weights, examples, heads = self._fit_heads(last)
        last.record.confusion = heads.confusion
        model, card = build_model.write_model(
            examples, config, weights, heads, last.record.seen, self.device, self.listener
        )
        self._remove_evaluation_of(model)
        self._close(last)
        return TrainResult(model, card, self.left_out)

    def _remove_evaluation_of(self, model: Path) -> None:
        """Remove the run's own evaluation, whose figures are of the model that was replaced."""
        folder = self.config.out / EVALUATION_FOLDER
        with suppress(TsorError):  # there is none
            scored = read_evaluation(folder).models
            if len(scored) == 1 and scored[0].model.resolve() == model.resolve():
                with replacing_files(folder, JOB_NAME):
                    pass

    def _train_encoder(self, stage: Stage, group: TrainingGroup) -> None:
        cut, unusable = cut_slides(self.slides, self.config, self.published.card, self.listener)
        self._leave_out(unusable)
        places = None
        if stage.module == 2 and stage.source:
            places = patch_set.read_patch_places(stage.source)
        job = module_job(stage.module, self.config, self._first_weights(stage), cut, places)
        if stage.module == 2:
            galleries.save_picture(stage.folder / VIEWS_FILE, galleries.view_preview(job))
        remove_drafts(stage.folder)
        stage.record = run_module.lead(job, stage.record, stage.folder, group, self.listener)

    def _label_patches(self, stage: Stage) -> None:
        weights, examples, heads = self._fit_heads(stage)
        settings = self.config.module_settings(1)
        head, labelled = heads.readout.patterns, []
        for example in examples:
            if example.slide.split == "train":
                bag = example.views[0]
                labelled += pseudo_label(head, example.slide, bag.embeddings, bag.shares, bag.cells)
        chosen = balance(labelled, settings.patches_per_class)
        patch_set.write_patch_set(stage.folder, chosen, head)
        by_fingerprint = {slide.fingerprint: slide for slide in self.slides}
        grid = weights.card.grid
        galleries.write_pattern_galleries(stage.folder, chosen, by_fingerprint, self.config, grid)
        counts = Counter(patch.pattern for patch in chosen)
        stage.record.patch_counts = {pattern: counts[pattern] for pattern in PATTERNS}
        listed = ", ".join(f"{pattern_name(p).lower()}: {counts[p]:,}" for p in PATTERNS)
        f1 = f"Validation F1 for the patterns on a slide: {heads.pattern_f1:.2f}."
        self.listener(Notice(f"Module 1 chose these patches: {listed}. {f1}"))

    def _fit_heads(self, stage: Stage) -> tuple[EncoderWeights, list[Example], build_model.Heads]:
        """Fit the heads on the stage's final encoder, with patches exactly as grading sees them."""
        config, listener = self.config, self.listener
        is_trained = config.trains_encoder
        weights = self._weights_in(stage.folder) if is_trained else self._first_weights(stage)
        only_plain = config.model_copy(update={"views": 1})
        views = only_plain if is_trained and stage.module == 1 else config
        examples, unusable = embed_slides(self.slides, views, weights, listener)
        self._leave_out(unusable)
        return weights, examples, build_model.fit_heads(examples, config, stage, listener)

    def _first_weights(self, stage: Stage) -> EncoderWeights:
        if stage.module == 3 and stage.source:
            return self._weights_in(stage.source)
        return self.published

    def _weights_in(self, folder: Path) -> EncoderWeights:
        file = (folder / ENCODER_FILE).absolute()
        card = self.published.card.model_copy(update={"sha256": sha256_of(file)})
        return EncoderWeights(card, file)

    def _leave_out(self, unusable: Sequence[LeftOutRow]) -> None:
        """Drop slides that turned out to be unusable, and check that enough remain."""
        if not unusable:
            return
        names = {row.slide for row in unusable}
        unseen = {slide.fingerprint for slide in self.slides if slide.name in names}
        self.slides = [slide for slide in self.slides if slide.name not in names]
        for stage in self.stages:
            stage.record.seen = sorted(set(stage.record.seen) - unseen | set(stage.inherited))
        self.left_out = (*self.left_out, *unusable)
        write_left_out(self.config, self.left_out, self.listener)
        require_enough(self.slides)
        if self.config.trains_encoder and all(slide.split == "train" for slide in self.slides):
            raise TsorError("None of the validation slides can be used.")

    @staticmethod
    def _close(stage: Stage) -> None:
        stage.record.finished = True
        stage.record.save(stage.folder)
        (stage.folder / CHECKPOINT_FILE).unlink(missing_ok=True)
