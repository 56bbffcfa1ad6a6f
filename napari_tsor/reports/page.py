"""Writes a self-contained HTML page, in which every text is escaped."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import jinja2

from napari_tsor import __version__
from napari_tsor.storage import write_file


@dataclass(frozen=True)
class Section:
    """A part of a report, shown as heading, warnings, paragraphs, table and then pictures."""

    heading: str
    paragraphs: Sequence[str] = ()
    warnings: Sequence[str] = ()
    table: Sequence[Sequence[object]] = ()
    """The table's rows, with the header first."""
    pictures: Sequence[tuple[str, bytes]] = ()
    """Each picture's caption and its PNG or JPEG content."""
    across: int = 2
    """How many pictures fit side by side."""


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    """Write the sections as one HTML file, with the pictures embedded."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters["embedded"] = _embedded
    page = environment.get_template("page.html").render(
        title=title, sections=sections, version=__version__, today=date.today()
    )
    write_file(path, page.encode(errors="backslashreplace"))


def _embedded(picture: bytes) -> str:
    kind = "png" if picture.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
