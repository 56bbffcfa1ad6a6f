"""A job's settings as a magicgui form, with the advanced ones folded away."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from magicgui import widgets
from pydantic import ValidationError
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QVBoxLayout, QWidget

from napari_tsor.errors import describe
from napari_tsor.gui.parts import DEVICES, fill, replace_options
from napari_tsor.prostate.config import LabelColumns


@dataclass(frozen=True)
class Field:
    """The label, kind and tooltip of one input."""

    label: str
    kind: Literal["folder", "file", "text", "number", "tick"] | Mapping[str, object]
    """The kind of input. A mapping makes a list of choices, from each one's text to its value."""
    tip: str = ""


_COLUMN_TIP = "Its header in the label table, if it is not recognised."
FIELDS = {
    "slides": Field("Slides", "folder", "The folder of slides, or of PANDA or SICAPv2."),
    "labels": Field("Labels", "file", "One row per slide. PANDA and SICAPv2 need none."),
    "out": Field("Save in", "folder", "An empty folder, or one with earlier work to see again."),
    "model": Field("Model", "folder", "A model folder, or the run that holds one."),
    "name": Field("Model name", "text"),
    "start_from": Field("Earlier run", "folder", "Another run that holds the module before."),
    "encoder": Field("Encoder", "text", "A timm name, OWNER/NAME on Hugging Face, or a folder."),
    "encoder_weights": Field(
        "Encoder file", "file", "A .safetensors file, if it is not downloaded."
    ),
    "encoder_mpp": Field("Encoder µm/px", "number", "The resolution that it was trained at."),
    "views": Field("Views", "number", "Augmented views of each slide for fitting the heads."),
    "epochs": Field("Epochs", "number"),
    "batch_size": Field("Batch size", "number"),
    "learning_rate": Field("Learning rate", "number"),
    "top_k": Field("Top k", "number", "How many of a slide's patches stand for a pattern."),
    "patches_per_class": Field("Patches per class", "number"),
    "stain_weight": Field("Stain loss weight", "number"),
    "loss": Field("Loss", {"Ordinal": None, "Cross-entropy": "cross-entropy"}),
    "seed": Field("Seed", "number"),
    "mpp": Field("Slide µm/px", "number", "For slides that state no pixel size."),
    "device": Field("Run on", DEVICES),
    "processes": Field("Number of GPUs", "number"),
    "force_mpp": Field("Use that pixel size for every slide", "tick"),
    "full_precision": Field("Full precision", "tick"),
    "randomise_stain": Field("Give each slide a random stain", "tick"),
    "overwrite": Field("Replace earlier results", "tick"),
    **{
        f"{role}_column": Field(
            f"{role.capitalize().replace('Isup', 'ISUP')} column", "text", _COLUMN_TIP
        )
        for role in LabelColumns.model_fields
    },
}
COLUMNS = [name for name in FIELDS if name.endswith("_column")]
_REWORDINGS = {
    "pass --alone": "untick “Start from”",
    "pass --": "use --",
    "; --check lists them all": "",
}


class Form(QWidget):
    """Inputs for the named settings. `own` adds fields to `FIELDS`, or replaces them."""

    changed = Signal(str)
    """Emitted with a field's name when the user has changed it."""

    def __init__(
        self, basic: Sequence[str], advanced: Sequence[str], own: Mapping[str, Field] | None = None
    ) -> None:
        super().__init__()
        self._fields = FIELDS | dict(own or {})
        self._advanced = advanced
        self.inputs = {name: self._input(name) for name in (*basic, *advanced)}
        self._containers: list[Any] = [widgets.Container(), widgets.Container()]
        for container, names in zip(self._containers, (basic, advanced), strict=True):
            container.extend(self.inputs[name] for name in names)
            container.margins = (0, 0, 0, 0)
        shown, folded = (container.native for container in self._containers)
        self.unfold_button = QPushButton("Advanced…", checkable=True, toggled=folded.setVisible)
        fill(self, QVBoxLayout(), (shown, self.unfold_button, folded))
        folded.hide()

    def values(self) -> dict[str, Any]:
        """Return the fields that are filled in and enabled, as a config takes them."""
        given = {
            name: self.value(name) for name, field in self.inputs.items() if self._is_enabled(field)
        }
        columns = {name.removesuffix("_column"): given.pop(name, None) for name in COLUMNS}
        return {name: value for name, value in given.items() if value} | {"columns": columns}

    def value(self, name: str) -> Any:
        """Return one field's value, or None if it is empty."""
        field, kind = self.inputs[name], self._fields[name].kind
        if kind in ("folder", "file"):
            # Windows puts quotes round a path that is copied.
            text = field.line_edit.value.strip().strip('"')
            return Path(text).expanduser().absolute() if text else None
        if kind in ("text", "number"):
            text = field.value.strip()
            # "4,000" stays as it is, and is refused: it could be four, or four thousand.
            if kind == "number" and not re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
                text = text.replace(",", ".")
            return text or None
        return field.value

    def show_values(self, values: Mapping[str, Any]) -> None:
        """Fill the fields in without emitting `changed`. None empties a field."""
        columns = {f"{role}_column": name for role, name in values.get("columns", {}).items()}
        self.blockSignals(True)
        for name, value in {**values, **columns}.items():
            if (field := self.inputs.get(name)) is None:
                continue
            if isinstance(field, widgets.ComboBox):
                field.value = value if value in field.choices else field.choices[0]
            elif isinstance(field, widgets.CheckBox):
                field.value = bool(value)
            else:
                getattr(field, "line_edit", field).value = "" if value is None else str(value)
        self.blockSignals(False)

    def in_its_words(self, error: Exception | str) -> str:
        """Return a message with the command's options replaced by this form's labels."""
        if isinstance(error, ValidationError) and error.errors()[0]["type"] == "missing":
            return f"Fill in {self._control_for(str(error.errors()[0]['loc'][0]))}."
        message = str(error)
        if isinstance(error, Exception):
            message = describe(error, as_option=True) or message
        for words, in_a_form in _REWORDINGS.items():
            message = message.replace(words, in_a_form)
        return replace_options(message, self._control_for)

    def _control_for(self, name: str) -> str:
        if name not in self.inputs:
            return ""
        place = " under Advanced" if name in self._advanced else ""
        return f"“{self._fields[name].label}”{place}"

    @staticmethod
    def _is_enabled(field: Any) -> bool:
        # Not `enabled`, which is also False while the whole form is.
        return bool(field.native.isEnabledTo(field.native.parentWidget()))

    def _input(self, name: str) -> Any:
        described = self._fields[name]
        label, kind, tip = described.label, described.kind, described.tip
        mode: Any = "d" if kind == "folder" else "r"
        options: dict[str, Any] = {"name": name, "label": label, "tooltip": tip or None}
        field: Any
        if kind in ("folder", "file"):
            field = widgets.FileEdit(mode=mode, **options)
            field.line_edit.value, field.choose_btn.text = "", "Choose…"
        elif kind == "tick":
            field = widgets.CheckBox(**options)
        elif isinstance(kind, Mapping):
            field = widgets.ComboBox(choices=list(kind.items()), **options)
            field.native.setSizeAdjustPolicy(
                field.native.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
        else:
            field = widgets.LineEdit(**options)
        getattr(field, "line_edit", field).changed.connect(lambda: self.changed.emit(name))
        return field
