"""Checking that a slide shows H&E tissue that can be measured, and saying why not."""

from napari_tsor.errors import RefusedError
from napari_tsor.progress import Listener, ignore
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import PixelSize
from napari_tsor.slides.stain import glass_colour, has_dark_background
from napari_tsor.slides.tissue import Grid, Tissue, find_tissue

_OVERVIEW_SIDE = 768
_MAX_UPSCALE = 1.3
_MAX_SLIDE_MM = 250
_MIN_TISSUE_MM2 = 0.2
_SCANT_TISSUE_MM2 = 0.8
_HIDDEN_TO_REVIEW = 0.05
_HIDDEN_TO_REFUSE = 0.35
_MIN_EOSIN_SHARE = 0.3


def screen(
    slide: Slide, pixel_size: PixelSize | None, grid: Grid, listener: Listener = ignore
) -> Tissue:
    """Return the slide's H&E tissue, or raise `RefusedError` if there is none to use."""
    try:
        tissue = _screen(slide, pixel_size, grid, listener)
    except RefusedError:
        if slide.gaps:  # what looks blank or odd may be the damage
            raise next(iter(slide.gaps.values())) from None
        raise
    tissue.check_readable()
    return tissue


def _screen(slide: Slide, pixel_size: PixelSize | None, grid: Grid, listener: Listener) -> Tissue:
    if not slide.source.is_rgb:
        raise RefusedError(
            "This is a fluorescence or greyscale image, not a colour scan of an H&E section."
        )
    overview = slide.overview(_OVERVIEW_SIDE)
    if has_dark_background(overview):
        raise RefusedError("The background is dark: this looks like fluorescence, not H&E.")
    if pixel_size is None:
        stated = slide.source.stated_pixel_size
        claim = f"an impossible pixel size ({stated.x:.4g} µm)" if stated else "no pixel size"
        raise RefusedError(
            f"The file states {claim}. Enter the scanner's microns per pixel (--mpp on the "
            "command line)."
        )
    if max(pixel_size.x, pixel_size.y) > _MAX_UPSCALE * grid.mpp:
        raise RefusedError(
            f"The pixel size, {pixel_size.x:.3g} µm, is too coarse: the model needs the detail "
            f"of {grid.mpp:.3g} µm per pixel."
        )
    longest_mm = max(slide.width * pixel_size.x, slide.height * pixel_size.y) / 1000
    if longest_mm > _MAX_SLIDE_MM:
        raise RefusedError(
            f"At this pixel size the slide would be {longest_mm:.0f} mm long; the limit is "
            f"{_MAX_SLIDE_MM} mm. Check the pixel size."
        )

    tissue = find_tissue(slide, pixel_size, grid, glass_colour(overview), listener)
    if tissue.area_mm2 < _MIN_TISSUE_MM2:
        if tissue.marks_mm2 > max(_MIN_TISSUE_MM2, tissue.area_mm2):
            raise RefusedError(
                "No H&E tissue was found: the slide holds a stain other than H&E, or only ink "
                "and pen marks."
            )
        if tissue.area_mm2 == 0:
            raise RefusedError("No tissue was found: the slide looks blank.")
        raise RefusedError(
            f"Only {tissue.area_mm2:.2f} mm² of tissue was found; at least {_MIN_TISSUE_MM2} mm² "
            "is needed."
        )
    if _hidden_share(tissue) > _HIDDEN_TO_REFUSE:
        raise RefusedError(
            f"{_hidden_share(tissue):.0%} of the tissue does not have the colours of H&E: it is "
            "another stain, or covered by ink."
        )
    if tissue.eosin_mm2 < _MIN_EOSIN_SHARE * tissue.area_mm2:
        raise RefusedError(
            "The tissue shows next to no eosin: this looks like a stain other than H&E, such as "
            "a counterstained immunostain."
        )
    return tissue


def doubts_about(tissue: Tissue, *, reads_benign: bool = False) -> list[str]:
    """Return the reasons for a second look. Ask after reading the patches, which can meet damage.

    A slide that reads benign is doubted for any unseen tissue, since one small focus would count.
    """
    doubts = []
    if unreadable_mm2 := tissue.unreadable_mm2:
        doubts.append(
            f"The file is damaged: about {max(unreadable_mm2, 0.01):.2f} mm² of it cannot be read, "
            "and any tissue there was not assessed."
        )
    if others := tissue.slide.source.other_regions:
        doubts.append(
            f"The file holds {others + 1} scanned regions, and only the largest was assessed."
        )
    if _hidden_share(tissue) > _HIDDEN_TO_REVIEW:
        doubts.append(
            f"Ink or pen covers about {_hidden_share(tissue):.0%} of the tissue, and that part "
            "was not assessed."
        )
    elif reads_benign and tissue.unseen_mm2:
        doubts.append(
            "Ink, a pen mark, a fold, blur or a gap in the scan may hide up to "
            f"{tissue.unseen_mm2:.2f} mm² of tissue, which was not assessed. Look there before you "
            "call the slide benign."
        )
    if tissue.area_mm2 < _SCANT_TISSUE_MM2:
        doubts.append(f"There is only {tissue.area_mm2:.1f} mm² of tissue.")
    return doubts


def _hidden_share(tissue: Tissue) -> float:
    return tissue.hidden_mm2 / (tissue.hidden_mm2 + tissue.area_mm2)
