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
    """Without a scanner's free text, which can hold names and barcodes."""
    slide, source = view.slide, view.slide.source
    size, stated = slide.pixel_size, source.stated_pixel_size
    area = (
        f", {slide.width * size.x / 1000:.1f} × {slide.height * size.y / 1000:.1f} mm"
        if size
        else ""
    )
    unknown = f"unknown (the file's {stated.x:.4g} µm is not believable)" if stated else "unknown"
    colours = "as scanned; the file has no profile"
    if source.colour_profile:
        colours = "shown through the file's profile" if view.pyramid.has_profile else "as scanned"
    rows = {
        "File": str(slide.path),
        "Format": source.format + ", synthetic" * slide.is_synthetic,
        "Size": f"{slide.width:,} × {slide.height:,} pixels{area}",
        "Pixel size": f"{size.x:.4g} µm" if size else unknown,
        "Objective": f"{source.objective:g}x" if source.objective else "",
        "Levels": ", ".join(f"1/{level.downsample:.4g}" for level in slide.levels),
        "Colours": colours * source.is_rgb,
        "Channels": ", ".join(channel_names(source)),
        "Planes": f"{source.planes}; one is shown" * (source.planes > 1),
        "Regions": f"{source.other_regions + 1}; the largest is shown" * bool(source.other_regions),
        "Problem": view.pyramid.problem or "",
    }
    return {name: text for name, text in rows.items() if text}


class InformationDialog(QDialog):
    """The pictures are never layers, so no screenshot of the canvas or saved layer holds them."""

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
