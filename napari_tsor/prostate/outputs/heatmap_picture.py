"""A slide with its attention heatmap, colour bar and verdict, as one picture."""

import textwrap

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_tsor.prostate.findings.result import SlideResult, percent
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import Rgb

HEATMAP_OPACITY = 0.45
HEATMAP_MEANING = "Attention shows where the model looked. It is not a map of tumour."

_LONGEST_SIDE = 1600
_CAPTION_WIDTH = 640
_LINE = 20


def heatmap_colours() -> Rgb:
    """Return 256 shades from blue through yellow to red. Purple would pass for haematoxylin."""
    stops = np.array([(0, 110, 200), (90, 200, 220), (255, 240, 90), (255, 140, 0), (200, 10, 0)])
    shades = np.linspace(0, len(stops) - 1, 256)
    channels = [np.interp(shades, range(len(stops)), channel) for channel in stops.T]
    return np.column_stack(channels).round().astype(np.uint8)


def draw_heatmap(result: SlideResult) -> Image.Image:
    """Return the heatmap over its slide, below a caption and a colour bar."""
    overlay = heatmap_overlay(result)
    caption = _caption(result, max(_CAPTION_WIDTH, overlay.shape[1]))
    picture = Image.new("RGB", (caption.width, caption.height + overlay.shape[0]), "white")
    picture.paste(caption)
    picture.paste(Image.fromarray(overlay), (0, caption.height))
    return picture


def heatmap_overlay(result: SlideResult) -> Rgb:
    """Return a picture of the slide with its attention blended in."""
    assert result.attention is not None
    assert result.pixel_size is not None
    values, mpp = result.attention.render(_LONGEST_SIDE)
    step = (mpp / result.pixel_size.x, mpp / result.pixel_size.y)
    with Slide(result.path, allow_gaps=True) as slide:
        overlay = slide.read_scaled(0, 0, step, (values.shape[1], values.shape[0]))
    tissue = ~np.isnan(values)
    shades = np.minimum(255 * values[tissue] / result.attention.colour_limit, 255).astype(np.uint8)
    colours = heatmap_colours()[shades]
    overlay[tissue] = cv2.addWeighted(
        overlay[tissue], 1 - HEATMAP_OPACITY, colours, HEATMAP_OPACITY, 0
    )
    return overlay


def _caption(result: SlideResult, width: int) -> Image.Image:
    assert result.attention is not None
    assert result.p_cancer is not None
    paragraphs = [
        f"{result.slide}: {result.headline}. Probability of cancer {percent(result.p_cancer)}.",
        f"NEEDS REVIEW. {result.reason}" if result.reason else "",
        *result.notes,
        f"Model: {result.model}. For research use only.",
        HEATMAP_MEANING,
    ]
    lines = [line for text in paragraphs for line in textwrap.wrap(text, width // 8)]
    lines.append(f"0 to {result.attention.colour_limit:.1f} times the average:")
    caption = Image.new("RGB", (width, _LINE * (len(lines) + 1)), "white")
    draw, font = ImageDraw.Draw(caption), ImageFont.load_default(14)
    for number, line in enumerate(lines):
        draw.text((10, 8 + number * _LINE), line, "black", font)
    bar = Image.fromarray(heatmap_colours()[None]).resize((256, 14))
    caption.paste(bar, (220, 10 + (len(lines) - 1) * _LINE))
    return caption
