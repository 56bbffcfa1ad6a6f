"""A loaded model, and its result for one slide."""

from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from napari_tsor.errors import RefusedError, SlideError
from napari_tsor.progress import Listener, Progress, ignore
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.findings.attention import AttentionMap
from napari_tsor.prostate.findings.conclusion import corrected
from napari_tsor.prostate.findings.corrections import Corrections, Ring
from napari_tsor.prostate.findings.result import SlideResult, percent
from napari_tsor.prostate.findings.types import ModelOutput
from napari_tsor.prostate.gleason import grade_name
from napari_tsor.prostate.inference.crop_tissue import crop_tissue
from napari_tsor.prostate.inference.embedding import embed
from napari_tsor.prostate.inference.predict_map import CellHead, MapBuilder
from napari_tsor.prostate.inference.runtime.base import EncoderWeights
from napari_tsor.prostate.inference.runtime.devices import choose_device, open_encoder, open_readout
from napari_tsor.prostate.inference.warm_model import WarmModel
from napari_tsor.prostate.model_card import (
    ENCODER_FILE,
    HEAD_FILE,
    ModelCard,
    check_files,
    model_folder,
    read_card,
)
from napari_tsor.prostate.tsor.ordinal import grade_probabilities, most_likely_grade
from napari_tsor.prostate.tsor.stain import PLAIN, View
from napari_tsor.slides.files import slide_name
from napari_tsor.slides.identity import checksum, fingerprint
from napari_tsor.slides.screening import doubts_about, screen
from napari_tsor.slides.slide import SAME_SCALE, Slide
from napari_tsor.slides.tissue import Tissue

_SAFE_DRIFT = 0.01  # half of the 0.02 allowed, since the card's figure is from a sample
_UNSURE_OF_CANCER = (0.15, 0.85)
_SURE_OF_GRADE = 0.5
_USABLE_KAPPA = 0.5
_UNCORRECTED = Corrections()


class LoadedModel:
    """A model that is loaded on a device and grades one slide at a time."""

    def __init__(
        self, model: Path, device: str, *, full_precision: bool = False, listener: Listener = ignore
    ) -> None:
        listener(Progress("Loading the model"))
        folder = model_folder(model)
        self.card = card = check_files(folder)
        self._weights = EncoderWeights(card.encoder, folder / ENCODER_FILE)
        self._device = choose_device(device)
        drift = card.half_precision_drift
        half = not full_precision and drift is not None and drift <= _SAFE_DRIFT
        self.encoder = open_encoder(self._weights, self._device, half=half, listener=listener)
        self.readout = open_readout(folder / HEAD_FILE, card.head_sha256, self._device)
        self._cell_head = CellHead.load(folder / HEAD_FILE)

    @classmethod
    def reference(cls, model: Path) -> Self:
        """Load the model in eager fp32 torch, against which the fast paths are checked."""
        from napari_tsor.prostate.inference.runtime import with_torch

        grader = cls(model, "cpu")
        grader.encoder = with_torch.TorchEncoder(grader._weights, "cpu")
        readout = with_torch.load_readout(model_folder(model) / HEAD_FILE)
        grader.readout = with_torch.as_slide_readout(readout)
        return grader

    def grade(
        self,
        path: Path,
        config: JobConfig,
        listener: Listener = ignore,
        view: View = PLAIN,
        *,
        corrections: Corrections = _UNCORRECTED,
        region: Ring | None = None,
    ) -> SlideResult:
        """Grade a slide, or with a `region` only the tissue inside that.

        A slide that cannot be read or trusted gives a result with the reason, and no error.
        """
        notes = tuple(self.card.caveats())
        result = SlideResult(
            slide_name(path),
            path,
            "failed",
            "",
            self.card.name,
            notes,
            synthetic=self.card.synthetic,
        )
        try:
            with Slide(path, allow_gaps=True) as slide:
                result = self._describe(result, slide, config)
                tissue = screen(slide, result.pixel_size, self.card.encoder.grid, listener)
                tissue = crop_tissue(tissue, corrections.exclusions, region)
                result = self._judge(result, tissue, listener, view)
        except RefusedError as error:
            return replace(result, status="refused", reason=str(error))
        except (SlideError, OSError) as error:
            return replace(result, reason=str(error))
        if result.reading is None:
            return result
        reading = replace(result.reading, excluded=corrections.exclusions, specimen=config.specimen)
        return corrected(replace(result, reading=reading), corrections)

    def _describe(self, result: SlideResult, slide: Slide, config: JobConfig) -> SlideResult:
        """Return the result with the slide's identity, pixel size and notes filled in."""
        size, identity = config.pixel_size(slide.pixel_size), fingerprint(slide.path)
        notes = list(result.notes)
        if slide.is_synthetic and not self.card.synthetic:
            notes.append("SYNTHETIC: this slide is generated, not from a patient.")
        if identity in self.card.training.fingerprints:
            notes.append("This slide was used in training, so its result does not test the model.")
        if config.mpp and size and abs(config.mpp / size.x - 1) > SAME_SCALE:
            notes.append(
                f"The slide's own pixel size, {size.x:.4g} µm, was used and not {config.mpp:g}; "
                "--force-mpp overrules it."
            )
        synthetic = result.synthetic or slide.is_synthetic
        return replace(
            result,
            notes=tuple(notes),
            pixel_size=size,
            fingerprint=identity,
            checksum=checksum(slide.path),
            synthetic=synthetic,
        )

    def _judge(
        self, result: SlideResult, tissue: Tissue, listener: Listener, view: View
    ) -> SlideResult:
        """Return the result with the model's output, or refused if the tissue is unfamiliar."""
        encoder, map_builder = self.encoder, MapBuilder(tissue, self._cell_head)
        bag = embed(tissue, encoder, listener, view, map_builder)
        if not np.isfinite(bag.embeddings).all():  # fp16 can overflow on unusual pixels
            encoder = open_encoder(self._weights, self._device, half=False)
            bag = embed(tissue, encoder, listener, view, map_builder)
        logits, attention, distance = self.readout(bag.embeddings, bag.shares)
        if not np.isfinite([*logits, distance]).all():
            raise SlideError(
                f"The model '{self.card.name}' gives no numbers for this slide. If that is so for "
                "every slide, train it again."
            )

        limits = self.card.distance_limits
        result = replace(
            result,
            tissue_mm2=tissue.area_mm2,
            distance=distance / limits.typical,
            runtime=encoder.name,
        )
        # Real tissue gets no benefit of the doubt from a model that has seen only phantoms.
        out_of_its_depth = self.card.synthetic and not tissue.slide.is_synthetic
        if distance > (limits.review if out_of_its_depth else limits.refuse):
            advice = (
                "This model learned from synthetic tissue and cannot grade real slides."
                if out_of_its_depth
                else "Check that it is a prostate H&E section and that the pixel size is right."
            )
            reason = f"The tissue is unlike the model's training data. {advice}"
            return replace(result, status="refused", reason=reason)

        probabilities = grade_probabilities(logits)
        isup = int(most_likely_grade(probabilities))
        doubts = [
            *_doubts_about_grade(self.card, probabilities.tolist(), isup),
            *doubts_about(tissue, reads_benign=isup == 0),
        ]
        if distance > limits.review:
            doubts.append("The tissue looks somewhat different from the model's training data.")
        reading = ModelOutput(
            tuple(probabilities.tolist()),
            tuple(doubts),
            AttentionMap.of(tissue, attention),
            map_builder.pattern_map(self.card.pattern_map),
        )
        return replace(result, reading=reading)


def _doubts_about_grade(card: ModelCard, probabilities: list[float], isup: int) -> list[str]:
    doubts = []
    p_cancer = 1 - probabilities[0]
    if _UNSURE_OF_CANCER[0] < p_cancer < _UNSURE_OF_CANCER[1]:
        doubts.append(f"The model is unsure whether there is cancer ({percent(p_cancer)}).")
    elif probabilities[isup] < _SURE_OF_GRADE:
        doubts.append(f"No grade is more likely than not ({percent(probabilities[isup])} at most).")
    if not card.training.slides_per_grade[isup]:
        doubts.append(f"The model was never trained on '{grade_name(isup)}'.")
    if card.validation.kappa is None or card.validation.kappa < _USABLE_KAPPA:
        doubts.append("In validation, the model did not show good agreement with its labels.")
    return doubts


_WARM_GRADER = WarmModel[LoadedModel]()


def warm_loaded_model(
    model: Path, device: str, full_precision: bool, listener: Listener
) -> LoadedModel:
    """Return the grader of the last call, or a new one if the model or settings have changed."""
    key = (
        model_folder(model).resolve(),
        read_card(model).model_dump_json(),
        device,
        full_precision,
    )
    return _WARM_GRADER.get(
        key, lambda: LoadedModel(model, device, full_precision=full_precision, listener=listener)
    )
