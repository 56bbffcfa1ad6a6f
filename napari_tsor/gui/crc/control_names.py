"""The names that the CRC risk panel has for the options of `tsor crc fit`."""

from napari_tsor.gui.crc.column_chooser import ROLE_LABELS
from napari_tsor.gui.crc.event_values import MEANING_LABELS
from napari_tsor.gui.parts import replace_options

_CONTROLS = {
    **{role: f"in the “{label}” list on the Table tab" for role, label in ROLE_LABELS.items()},
    **{meaning: f"choose “{label}”" for meaning, label in MEANING_LABELS.items()},
}


def in_panel_words(message: str) -> str:
    """Return a message with each option of the command replaced by the panel's control for it."""
    return replace_options(message, _CONTROLS.get)
