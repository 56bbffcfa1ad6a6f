"""Users' text as ReportLab markup: escaped, with a font for each script, and in reading order."""

import functools
import itertools
import re
import unicodedata
from contextlib import suppress
from xml.sax.saxutils import escape

import arabic_reshaper
import matplotlib
from bidi import get_display
from matplotlib import font_manager, ft2font
from reportlab.lib.utils import simpleSplit
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFError, TTFont

REGULAR, BOLD = (
    f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans{face}.ttf" for face in ("", "-Bold")
)
_SCORE = re.compile(r"\d(?:\s*[-+=/]\s*\d+)+")


@functools.cache
def load_font(file: str) -> frozenset[int]:
    """Register a font under its file's name, and return the codes of its characters."""
    font = TTFont(file, file)
    pdfmetrics.registerFont(font)
    return frozenset(code for code in font.face.charToGlyph if 0 < code <= 0xFFFF)


def markup(text: str, font: str, points: float, width: float) -> str:
    """Return the text as ReportLab markup, for a paragraph `width` points wide.

    A character that cannot be printed is written as its code, such as [U+0915].
    """
    lines = unicodedata.normalize("NFC", text).expandtabs().splitlines()
    load_font(font)
    return "<br/>".join(
        _with_fonts(part, font) for line in lines for part in _ordered(line, font, points, width)
    )


def _ordered(line: str, font: str, points: float, width: float) -> list[str]:
    """Return a line in the order in which it is drawn, wrapped if any of it is right to left."""
    if not any(unicodedata.bidirectional(character) in ("R", "AL") for character in line):
        return [line]
    # Wrapped first, or the end of a right-to-left sentence would land on the top line.
    parts = simpleSplit(arabic_reshaper.reshape(line), font, points, width)
    # Unless it is held left to right, 3+4 is laid out as 4+3 among Arabic words.
    shown = (get_display(_SCORE.sub("\u202d\\g<0>\u202c", part)) for part in parts)
    return [re.sub("[\u202c\u202d]", "", str(part)) for part in shown]


def _with_fonts(line: str, font: str) -> str:
    """Return the escaped line, with a font tag around each run that `font` cannot print."""
    own = load_font(font)

    def font_for(character: str) -> str | None:
        return font if ord(character) in own else _installed_font(character)

    runs = []
    for file, characters in itertools.groupby(line, font_for):
        run = "".join(characters)
        if file is None:
            runs += [f"[U+{ord(character):04X}]" for character in run]
        elif file == font:
            runs.append(escape(run))
        else:
            name = escape(file, {'"': "&quot;"})
            runs.append(f'<font name="{name}">{escape(run)}</font>')
    return "".join(runs)


@functools.cache
def _installed_font(character: str) -> str | None:
    """Return an installed font that has this Chinese, Japanese or Korean character, if any.

    Other scripts get none, since Indic ones would come out misspelt without shaping. The font is
    embedded: one left to the PDF reader can show as nothing at all.
    """
    if unicodedata.east_asian_width(character) not in "WFH":
        return None
    for file, codes in _installed_fonts().items():
        with suppress(TTFError):  # it has PostScript outlines, or may not be embedded
            if codes.get_char_index(ord(character)) and ord(character) in load_font(file):
                return file
    return None


@functools.cache
def _installed_fonts() -> dict[str, ft2font.FT2Font]:
    """Return the installed Chinese, Japanese and Korean fonts by file, regular weights first."""
    fonts = {}
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda one: one.weight != 400):
        with suppress(OSError, RuntimeError):  # uninstalled since Matplotlib listed it
            font = ft2font.FT2Font(entry.fname)
            is_east_asian = any(font.get_char_index(ord(sample)) for sample in "の中한")
            if is_east_asian and "LastResort" not in entry.fname:
                fonts[entry.fname] = font
    return fonts
