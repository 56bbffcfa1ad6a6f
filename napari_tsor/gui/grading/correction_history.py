"""A slide's corrections, kept with its layer so that they outlast regrading and can be undone."""

from napari.layers import Layer

from napari_tsor.prostate.findings.corrections import Corrections

_KEY = "tsor_corrections"


def history_of(slide: Layer | None) -> list[Corrections]:
    """Return every state that a slide's corrections have had, with the present one last."""
    if slide is None:
        return [Corrections()]
    return slide.metadata.get(_KEY, [Corrections()])


def set_history(slide: Layer, history: list[Corrections]) -> None:
    """Replace the history of a slide's corrections."""
    slide.metadata[_KEY] = history
