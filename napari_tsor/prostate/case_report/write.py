"""Put a case report together, with its pictures, and write it."""

import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from napari_tsor.errors import SlideError
from napari_tsor.prostate.case_report import sections
from napari_tsor.prostate.case_report.totals import ReportedSlide
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.findings.statement import Statement, statement
from napari_tsor.prostate.gleason import PATTERNS, pattern_name
from napari_tsor.prostate.model_card import ModelCard
from napari_tsor.prostate.outputs.pictures import (
    KEY_PATCH_UM,
    colour_on_tissue,
    key_patches,
    overview,
)
from napari_tsor.prostate.review.exposure import Exposures
from napari_tsor.reports.page import Section, write_page
from napari_tsor.reports.pdf import write_pdf
from napari_tsor.slides.identity import fingerprint

__all__ = ["ReportedSlide", "report_names", "write_case_report"]

_UNSAFE = re.compile(r'[\x00-\x1f\ud800-\udfff<>:"/\\|?*]')
_RESERVED = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\s*(\.|$))", re.IGNORECASE)
_LONGEST_NAME_BYTES = 120
_OVERVIEW_WIDTH, _OVERVIEW_HEIGHT, _LEGEND_HEIGHT = 1400, 440, 44


def write_case_report(
    folder: Path,
    stem: str,
    slides: Sequence[ReportedSlide],
    card: ModelCard | None,
    reader: str | None = None,
) -> list[Path]:
    """Write one case's report, whose answers then count as shown to `reader`.

    Its pictures come from the tissue alone, never from a label or a macro image.
    """
    tables = (sections.summary, sections.by_site, sections.decisions, sections.cores)
    content = [
        *(table(slides) for table in (*tables, sections.features)),
        *(part for slide in slides for part in _slide_sections(slide, card)),
        sections.model_card(card),
    ]
    files = [folder / f"{stem}.html", folder / f"{stem}.pdf"]
    for write, file in zip((write_page, write_pdf), files, strict=True):
        write(file, f"Case {slides[0].listed.case}", content)
    results = (slide.result for slide in slides if slide.result)
    Exposures().add((one.fingerprint for one in results if one.status != "failed"), reader)
    return files


def report_names(names: Iterable[str]) -> dict[str, str]:
    """Return for each name a file stem of its own that every system accepts."""
    stems, taken = {}, set()
    tried: dict[str, int] = {}
    for name in dict.fromkeys(names):
        safe = _UNSAFE.sub("_", unicodedata.normalize("NFC", name)).encode()
        base = safe[:_LONGEST_NAME_BYTES].decode(errors="ignore").strip(". ") or "_"
        stem = base = _RESERVED.sub(r"\1_", base)
        while stem.casefold() in taken:
            tried[base] = tried.get(base, 1) + 1
            stem = f"{base}-{tried[base]}"
        taken.add(stem.casefold())
        stems[name] = stem
    return stems


def _slide_sections(slide: ReportedSlide, card: ModelCard | None) -> Iterator[Section]:
    result, listed = slide.result, slide.listed
    of_the_model = card.caveats() if card else []
    warnings = [note for note in (result.notes if result else ()) if note not in of_the_model]
    pictures = []
    if result and result.findings:
        try:
            pictures = _pictures(result, statement(result, slide.reviews.ruling))
        except (SlideError, OSError) as error:
            warnings.append(f"There are no pictures: {getattr(error, 'strerror', None) or error}")
    heading = f"Slide {listed.name}, {listed.site}" if listed.site else f"Slide {listed.name}"
    yield Section(heading, sections.about_slide(slide), warnings, pictures=pictures[:1], across=1)
    if pictures[1:]:
        yield Section("", pictures=pictures[1:], across=4)


def _pictures(result: SlideResult, said: Statement) -> list[tuple[str, bytes]]:
    """Return the overview and then the key patches, each as a caption and a JPEG file."""
    if fingerprint(result.path) != result.fingerprint:
        raise SlideError("the file has changed since it was graded")
    patches = key_patches(result, with_patterns=said.has_patterns)
    tissue = Image.fromarray(overview(result, _OVERVIEW_WIDTH, with_map=said.has_patterns))
    if said.has_patterns:
        caption = "The model's pattern map, with the cores' numbers."
    else:
        caption = f"{said.headline}. The model's pattern map is overruled, and is left out."
    if patches:
        caption += f" The model's key patches follow, each {KEY_PATCH_UM} µm wide."
    return [
        (caption, _jpeg(_framed(tissue, PATTERNS if said.has_patterns else ()))),
        *((text, _jpeg(Image.fromarray(patch))) for text, patch in patches),
    ]


def _framed(tissue: Image.Image, legend: Sequence[int]) -> Image.Image:
    """Return the overview at the page's width, with a legend of these patterns below it."""
    tissue.thumbnail((_OVERVIEW_WIDTH, _OVERVIEW_HEIGHT))
    picture = Image.new("RGB", (_OVERVIEW_WIDTH, tissue.height + _LEGEND_HEIGHT), "white")
    picture.paste(tissue)
    draw, font, top = ImageDraw.Draw(picture), ImageFont.load_default(22), tissue.height + 12
    for place, pattern in enumerate(legend):
        colour = colour_on_tissue(pattern)
        draw.rectangle((170 * place, top, 170 * place + 26, top + 26), colour)
        draw.text((170 * place + 34, top), pattern_name(pattern), "black", font)
    return picture


def _jpeg(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=88, subsampling=0)
    return content.getvalue()
