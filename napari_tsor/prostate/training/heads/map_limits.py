"""Choosing, on held-out slides, how small a focus or a pattern may be and still count."""

from collections.abc import Sequence

import numpy as np

from napari_tsor.errors import passing_over_slide_faults
from napari_tsor.progress import Listener, Progress, steady
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.findings.needle_score import needle_score
from napari_tsor.prostate.findings.pattern_map import PatternMap
from napari_tsor.prostate.inference.embedding import embed
from napari_tsor.prostate.inference.predict_map import CellHead, MapBuilder, cleaned, labelled
from napari_tsor.prostate.inference.runtime.base import PatchEncoder
from napari_tsor.prostate.model_card import MapCard
from napari_tsor.slides.screening import screen
from napari_tsor.slides.slide import Slide

# The default first, so that it wins a tie. A focus of 0.1 mm² is some dozen glands: no cohort
# may teach the map to overlook more.
_SMOOTHINGS_UM = (80, 130)
_FOCI_MM2 = (0.05, 0.02, 0.1)
_PATTERNS_MM2 = (0.1, 0.05, 0.2)
_FEWEST, _MOST = 36, 400  # slides, each of which is encoded once more


def choose_limits(
    held_out: Sequence[tuple[CellHead, LabelledSlide]],
    config: JobConfig,
    encoder: PatchEncoder,
    listener: Listener,
) -> MapCard:
    """Return the smoothing and the limits under which the maps match the most labels.

    Each slide must come with a head that was not fitted on it.
    """
    by_grade = sorted(held_out, key=lambda pair: (pair[1].isup, pair[1].fingerprint))
    count = min(len(by_grade), max(_FEWEST, len(by_grade) // 2), _MOST)
    chosen = [by_grade[index * len(by_grade) // count] for index in range(count)]
    cells, labels = [], []
    for done, (head, known) in enumerate(chosen):
        report = steady(listener, Progress("Setting the smallest focus", done, count))
        # A slide that has gone since it was encoded is not worth the whole run.
        with passing_over_slide_faults(), Slide(known.path) as slide:
            tissue = screen(slide, config.pixel_size(slide.pixel_size), encoder.card.grid)
            map_builder = MapBuilder(tissue, head)
            embed(tissue, encoder, report, map_builder=map_builder)
            cells.append(map_builder.cells())
            labels.append(known.isup)
    if not cells:
        return MapCard()
    cards = []
    for card in (MapCard(smoothing_um=microns) for microns in _SMOOTHINGS_UM):
        cards.append(best_limits([labelled(*one, card) for one in cells], labels, card))
    return max(cards, key=_agreement)


def best_limits(maps: Sequence[PatternMap], labels: Sequence[int], card: MapCard) -> MapCard:
    """Return the card with the limits under which the maps' own grades match the most labels."""

    def tried(focus: float, pattern: float) -> MapCard:
        limits = {"smallest_focus_mm2": focus, "smallest_pattern_mm2": pattern}
        one = card.model_copy(update=limits)
        grades = [needle_score(cleaned(found, one).patterns_mm2).isup for found in maps]
        agreement = float(np.equal(grades, labels).mean())
        return one.model_copy(update={"slides": len(maps), "agreement": agreement})

    cards = [tried(focus, pattern) for focus in _FOCI_MM2 for pattern in _PATTERNS_MM2]
    return max(cards, key=_agreement)


def _agreement(card: MapCard) -> float:
    return card.agreement or 0
