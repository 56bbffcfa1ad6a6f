"""Writes a report's sections as an A4 PDF."""

import io
import itertools
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from reportlab import platypus
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfmetrics import stringWidth

from napari_tsor import __version__
from napari_tsor.reports.page import Section
from napari_tsor.reports.pdf_text import BOLD, REGULAR, load_font, markup
from napari_tsor.storage import write_file

_MARGIN = 42
_WIDTH = A4[0] - 2 * _MARGIN - 12  # a frame pads each side by 6 points
_PADDING = 4
_TALLEST_PICTURE = 300


def _style(points: float, font: str = REGULAR, **more: Any) -> ParagraphStyle:
    return ParagraphStyle("", fontName=font, fontSize=points, leading=1.3 * points, **more)


_TITLE = _style(16, BOLD, spaceAfter=4)
_HEADING = _style(11.5, BOLD, spaceBefore=12, spaceAfter=5)
_BODY = _style(9, spaceAfter=4)
_WARNING = _style(9, backColor="#f2c14e", borderPadding=3, spaceBefore=5, spaceAfter=9)
_HEADER_CELL, _CELL = _style(8, BOLD), _style(8)
_SMALL = _style(7.5, textColor="#555555")
_GRID = [
    ("VALIGN", (0, 0), (-1, -1), "TOP"),
    ("FONTNAME", (0, 0), (-1, -1), REGULAR),
    *((side, (0, 0), (-1, -1), _PADDING) for side in ("LEFTPADDING", "RIGHTPADDING")),
]


def write_pdf(path: Path, title: str, sections: Sequence[Section]) -> None:
    """Write the sections as a PDF file.

    Every page bears the title and the research-use statement, since pages get separated.
    """
    load_font(REGULAR)
    load_font(BOLD)

    def add_footer(canvas: Any, document: Any) -> None:
        text = (
            f"{title}, page {document.page}. Made with napari-tsor {__version__} on "
            f"{date.today()}. For research use; not a certified medical device."
        )
        footer = _paragraph(text, _SMALL)
        footer.drawOn(canvas, _MARGIN + 6, _MARGIN - footer.wrap(_WIDTH, _MARGIN)[1])

    content = io.BytesIO()
    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), _MARGIN)
    platypus.SimpleDocTemplate(
        content, pagesize=A4, title=title, author="", creator="napari-tsor", **margins
    ).build(
        [_paragraph(title, _TITLE), *_story(sections)],
        onFirstPage=add_footer,
        onLaterPages=add_footer,
    )
    write_file(path, content.getvalue())


def _story(sections: Sequence[Section]) -> Iterator[Any]:
    """Yield all that the pages hold, in order.

    A section with no heading continues the one before. Pictures stay with their heading.
    """
    starts = [index for index, section in enumerate(sections) if section.heading or not index]
    for start, end in itertools.pairwise([*starts, len(sections)]):
        parts = [part for section in sections[start:end] for part in _parts(section)]
        if sections[start].pictures:
            yield platypus.KeepTogether(parts)
        else:
            yield from (platypus.CondPageBreak(80), *parts)


def _parts(section: Section) -> Iterator[Any]:
    if section.heading:
        yield _paragraph(section.heading, _HEADING)
    yield from (_paragraph(text, _WARNING) for text in section.warnings)
    yield from (_paragraph(text, _BODY) for text in section.paragraphs)
    if section.table:
        yield from (_table(section.table), platypus.Spacer(0, 6))
    yield from _picture_rows(section.pictures, section.across)


def _paragraph(text: object, style: ParagraphStyle, width: float = _WIDTH) -> Any:
    return platypus.Paragraph(markup(str(text), style.fontName, style.fontSize, width), style)


def _table(rows: Sequence[Sequence[object]]) -> Any:
    widths = _column_widths(rows)
    cells = [
        [
            _paragraph(cell, _CELL if number else _HEADER_CELL, width - 2 * _PADDING)
            for cell, width in zip(row, widths, strict=True)
        ]
        for number, row in enumerate(rows)
    ]
    lines = ("LINEBELOW", (0, 0), (-1, -1), 0.5, "#cccccc")
    return platypus.Table(cells, widths, style=[*_GRID, lines], repeatRows=1, splitInRow=1)


def _column_widths(rows: Sequence[Sequence[object]]) -> list[float]:
    """Return widths that fit each column's longest word, and share the rest by need."""

    def width(text: str, font: str) -> float:
        return stringWidth(text, font, _CELL.fontSize) + 2 * _PADDING + 1

    least, most = [], []
    for header, *cells in zip(*rows, strict=True):
        texts = [(str(header), BOLD), *((str(cell), REGULAR) for cell in cells)]
        words = [width(word, font) for text, font in texts for word in text.split() or [""]]
        least.append(min(max(words), _WIDTH / 4))
        most.append(min(max(width(*text) for text in texts), _WIDTH))
    if sum(most) <= _WIDTH or sum(least) >= _WIDTH:
        fitted = most if sum(most) <= _WIDTH else least
        return [one * _WIDTH / sum(fitted) for one in fitted]
    share = (_WIDTH - sum(least)) / (sum(most) - sum(least))
    return [low + share * (high - low) for low, high in zip(least, most, strict=True)]


def _picture_rows(pictures: Sequence[tuple[str, bytes]], across: int) -> Iterator[Any]:
    room = _WIDTH / across - 2 * _PADDING
    for start in range(0, len(pictures), across):
        cells = []
        for caption, content in pictures[start : start + across]:
            width, height = ImageReader(io.BytesIO(content)).getSize()
            scale = min(room / width, _TALLEST_PICTURE / height)
            picture = platypus.Image(io.BytesIO(content), width * scale, height * scale)
            cells.append([picture, _paragraph(caption, _SMALL, room)])
        yield platypus.Table([cells], _WIDTH / across, style=_GRID, hAlign="LEFT")
