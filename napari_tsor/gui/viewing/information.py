"""The facts about a slide, and on request the pictures of its label and of the whole glass."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QFormLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from napari_tsor.errors import describe
from napari_tsor.gui.parts import CAUTION, STOP, Text, pixmap, row
from napari_tsor.slides.display.channels import channel_names
from napari_tsor.slides.display.slide_view import SlideView
from napari_tsor.slides.slide import Slide

_PICTURE_SIZE = (440, 220)
_PRIVACY = "This picture can identify the patient. It is shown only here, and is never exported."


def facts(view: SlideView) -> dict[str, str]:
    """Return the facts about a slide, each under its heading.

    A scanner's free text is left out, because it can hold names and barcodes.
    """
    slide, source = view.slide, view.slide.source
    rows = {
        "File": str(slide.path),
        "Format": f"{source.format}, synthetic" if slide.is_synthetic else source.format,
        "Size": _describe_size(slide),
        "Pixel size": _describe_pixel_size(slide),
        "Objective": f"{source.objective:g}x" if source.objective else "",
        "Levels": ", ".join(f"1/{level.downsample:.4g}" for level in slide.levels),
        "Colours": _describe_colours(view) if source.is_rgb else "",
        "Channels": ", ".join(channel_names(source)),
    }
    if source.planes > 1:
        rows["Planes"] = f"{source.planes}; one is shown"
    if source.other_regions:
        rows["Regions"] = f"{source.other_regions + 1}; the largest is shown"
    if view.pyramid.problem:
        rows["Problem"] = view.pyramid.problem
    return {name: text for name, text in rows.items() if text}


def _describe_size(slide: Slide) -> str:
    text = f"{slide.width:,} × {slide.height:,} pixels"
    if size := slide.pixel_size:
        text += f", {slide.width * size.x / 1000:.1f} × {slide.height * size.y / 1000:.1f} mm"
    return text


def _describe_pixel_size(slide: Slide) -> str:
    if slide.pixel_size:
        return f"{slide.pixel_size.x:.4g} µm"
    if stated := slide.source.stated_pixel_size:
        return f"unknown (the file's {stated.x:.4g} µm is not believable)"
    return "unknown"


def _describe_colours(view: SlideView) -> str:
    if not view.slide.source.colour_profile:
        return "as scanned; the file has no profile"
    return "shown through the file's profile" if view.pyramid.has_profile else "as scanned"


class InformationDialog(QDialog):
    """A dialog with a slide's facts, and buttons that show its label and its glass.

    The pictures are never layers, so no screenshot of the canvas or saved layer holds them.
    """

    def __init__(self, view: SlideView, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Slide information")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(_PICTURE_SIZE[0] + 30)
        self._path = view.slide.path
        form = QFormLayout()
        for name, text in facts(view).items():
            form.addRow(name, Text(text))
        self.picture, self.warning, self.problem = QLabel(), Text(style=CAUTION), Text(style=STOP)
        self.picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.buttons = {
            name: QPushButton(f"Show {name}") for name in view.slide.source.side_pictures
        }
        for name, button in self.buttons.items():
            button.setAutoDefault(False)  # Enter must not reveal a name
            button.clicked.connect(lambda _=False, name=name: self._toggle(name))
        close = QPushButton("Close")
        close.clicked.connect(self.close)
        layout = QVBoxLayout(self)
        layout.addLayout(form)
        for widget in (
            self.picture,
            self.warning,
            self.problem,
            row(*self.buttons.values(), close),
        ):
            layout.addWidget(widget)
        close.setFocus()
        self._shown: str | None = None

    def _toggle(self, name: str) -> None:
        self._shown = None if name == self._shown else name
        self.picture.clear()
        self.problem.say("")
        if self._shown:
            try:
                with Slide(self._path) as slide:
                    picture = pixmap(slide.source.read_side_picture(name))
                modes = (
                    Qt.AspectRatioMode.KeepAspectRatio,
                    Qt.TransformationMode.SmoothTransformation,
                )
                self.picture.setPixmap(picture.scaled(*_PICTURE_SIZE, *modes))
            except Exception as error:  # each codec has error types of its own
                self._shown = None
                self.problem.say(f"The {name} cannot be read: {describe(error) or error}")
        self.warning.say(_PRIVACY if self._shown else "")
        for other, button in self.buttons.items():
            button.setText(f"{'Hide' if other == self._shown else 'Show'} {other}")
        self.adjustSize()
