"""Matplotlib figures that look the same in a panel and in a file."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

Draw = Callable[[Figure], object]
"""A function that fills an empty figure. Its caller sets the colours of text and background."""

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#888888")


@contextmanager
def style(text: str = "black", background: str = "white", points: float = 10) -> Iterator[None]:
    """Apply the product's style to the figures that are made inside this context."""
    in_text_colour = ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color")
    settings: dict[Any, Any] = {
        **dict.fromkeys((*in_text_colour, "ytick.color"), text),
        **dict.fromkeys(("figure.facecolor", "axes.facecolor", "savefig.facecolor"), background),
        **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.titlesize": "medium",
        "font.size": points,
        "text.parse_math": False,  # a name with dollar signs stays a name
    }
    with matplotlib.rc_context(settings):
        yield


def render(draw: Draw, kind: str = "png", inches: tuple[float, float] = (5.5, 4.4)) -> bytes:
    """Return a figure as the content of a "png", "svg" or "pdf" file."""
    content = io.BytesIO()
    with style():
        figure = Figure(inches, layout="constrained")
        draw(figure)
        figure.savefig(content, format=kind, dpi=150)
    return content.getvalue()
