"""Draws prostate histology: stroma, benign glands and Gleason patterns 3, 4 and 5, in microns."""

import cv2
import numpy as np

from napari_tsor.samples.canvas import CANVAS_MPP, Canvas, Pixels
from napari_tsor.samples.geometry import BENIGN, Floats, Points, Zone

_LUMEN = (1, 3)
_SECRETION = (12, 60)
_BENIGN_CYTOPLASM = (24, 66)
_TUMOUR_CYTOPLASM = (38, 88)
_NUCLEUS = (152, 80)
_SPINDLE_NUCLEUS = (112, 100)


def draw_tissue(canvas: Canvas) -> Pixels:
    """Draw the canvas's core and return its pattern map."""
    layout = canvas.layout
    architecture = {BENIGN: _benign, 3: _discrete_glands, 4: _cribriform, 5: _sheets}
    patterns = canvas.blank() + np.uint8(BENIGN)
    _stroma(canvas)
    for zone in layout.zones:
        architecture[zone.pattern](canvas, zone)
        if zone.pattern != BENIGN:
            border = np.concatenate([layout.front + zone.start, layout.front[::-1] + zone.end])
            canvas.mark(patterns, [border], zone.pattern)
    inside = canvas.mark(canvas.blank(), [layout.outline], 255)
    grain = cv2.convertScaleAbs(canvas.noise(2.6, 2.6), alpha=0.36, beta=82)
    grain = cv2.addWeighted(grain, 1, canvas.noise(7, 7), 0.16, -20) & inside
    grainy = cv2.multiply(canvas.dye, cv2.merge([grain, grain]), scale=1 / 128)
    canvas.dye = cv2.GaussianBlur(grainy, (3, 3), 0.65)
    return patterns & inside


def _stroma(canvas: Canvas) -> None:
    """Draw wavy collagen and muscle fibres with clefts, and spindle nuclei that follow them."""
    fibres = cv2.addWeighted(canvas.noise(19, 3.4, 2), 0.58, canvas.noise(60, 15, 2), 0.42, 0)
    rows, columns = np.indices(fibres.shape, np.float32)
    sway = canvas.noise(210, 150, 2).astype(np.float32) * 0.17
    sway = cv2.blur(sway + canvas.noise(26, 30, 2) * np.float32(0.026), (7, 7))
    fibres = cv2.remap(
        fibres, columns, rows + sway - 30, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    fibres = cv2.addWeighted(fibres, 0.85, canvas.noise(260, 110, 2), 0.15, 0)
    levels = np.arange(256)
    eosin = np.interp(levels, [45, 85, 128, 215], [10, 76, 102, 146]).astype(np.uint8)
    dye = cv2.merge([cv2.LUT(fibres, eosin // 7), cv2.LUT(fibres, eosin)])
    canvas.dye = cv2.resize(dye, (canvas.width, canvas.height))

    cells = _scatter(canvas, Zone(BENIGN, 0, canvas.layout.length), spacing=19, jitter=1)
    crowding = canvas.sample(canvas.noise(240, 90, 8), cells)
    cells = cells[canvas.rng.uniform(-80, 300, len(cells)) < crowding]
    slope = (canvas.sample(sway, cells - 8) - canvas.sample(sway, cells + 8)) * (CANVAS_MPP / 8)
    axes = np.exp(1j * (np.arctan(slope) + canvas.rng.normal(0, 0.2, len(cells))))
    canvas.dots(cells, _SPINDLE_NUCLEUS, width=2.6, stretch=7.5, axes=axes)
    canvas.dots(cells[::7] + 9j, _NUCLEUS, width=4, stretch=1)


def _benign(canvas: Canvas, zone: Zone) -> None:
    """Draw large, well-spaced glands with infoldings, lined by basal and pale secretory cells."""
    # A lumen that opened onto a tip would make the core look shorter than it is.
    zone = zone._replace(start=max(zone.start, 90), end=min(zone.end, canvas.layout.length - 90))
    centres, radii = _pack(canvas, zone, smallest=66, largest=160, gap=48, tries=70, spread=0.72)
    walls = _blobs(canvas, centres, radii, corners=360, oval=0.28, lobes=0.075, folds=0.12)
    canvas.fill(walls, _BENIGN_CYTOPLASM)
    tufts = _ripple(canvas, len(walls), 360, range(14, 30))
    canvas.fill(_inset(walls, 23 + 2.6 * tufts), _LUMEN)
    amylacea = (radii > 95) & (canvas.rng.random(len(radii)) < 0.14)
    for share, dye in ((0.24, (22, 105)), (0.18, (16, 75)), (0.11, (26, 115))):
        canvas.fill(_blobs(canvas, centres[amylacea], radii[amylacea] * share, 24, 0, 0.03), dye)
    basal, tangents = _beads(canvas, _inset(walls, 1), spacing=10)
    canvas.dots(basal, _NUCLEUS, width=3, stretch=4, axes=tangents)
    secretory, tangents = _beads(canvas, _inset(walls, 9), spacing=7)
    canvas.dots(secretory, _NUCLEUS, width=4.6, stretch=2.5, axes=tangents * 1j)


def _discrete_glands(canvas: Canvas, zone: Zone) -> None:
    """Draw pattern 3: small, crowded, separate glands with one layer of cells."""
    centres, radii = _pack(canvas, zone, smallest=20, largest=38, gap=4, tries=2200)
    walls = _blobs(canvas, centres, radii, corners=96, oval=0.19, lobes=0.05)
    canvas.fill(walls, _TUMOUR_CYTOPLASM)
    lumina = _inset(walls, 15 + _ripple(canvas, len(walls), 96, range(3, 9)))
    canvas.fill(lumina, _LUMEN)
    canvas.fill(_inset(lumina, 3)[radii > 30][::8], _SECRETION)
    canvas.dots(_beads(canvas, _inset(walls, 4.5), 8.5)[0], _NUCLEUS, width=5.8, stretch=1.5)


def _cribriform(canvas: Canvas, zone: Zone) -> None:
    """Draw pattern 4: fused masses of cells, pierced by punched-out lumina."""
    centres, radii = _pack(canvas, zone, smallest=48, largest=165, gap=-10, tries=300)
    masses = _blobs(canvas, centres, radii, corners=240, oval=0.22, lobes=0.08, folds=0.05)
    canvas.fill(masses, _TUMOUR_CYTOPLASM)
    interior = canvas.mark(canvas.blank(), _inset(masses, 7), 1)
    cells = _scatter(canvas, zone, spacing=10.5, jitter=0.35, overhang=90)
    cells = cells[canvas.sample(interior, cells) > 0]
    rim, _ = _beads(canvas, _inset(masses, 4), spacing=9.5)
    rim = rim[canvas.sample(interior, rim) == 0]
    canvas.dots(np.concatenate([cells, rim]), _NUCLEUS, width=5.6, stretch=1.5)

    holes = _scatter(canvas, zone, spacing=39, jitter=0.2, overhang=90)
    holes = holes[canvas.sample(canvas.mark(canvas.blank(), _inset(masses, 21), 1), holes) > 0]
    sizes = canvas.rng.triangular(5, 10, 17, len(holes))
    collars = _blobs(canvas, holes, sizes + 3, corners=16, oval=0.25, lobes=0.06)
    canvas.fill(collars, _TUMOUR_CYTOPLASM)
    canvas.fill(_inset(collars, 3), _LUMEN)


def _sheets(canvas: Canvas, zone: Zone) -> None:
    """Draw pattern 5: solid sheets that break up into cords and single cells, with no lumina."""
    cells = _scatter(canvas, zone, spacing=11.5, jitter=0.45)
    field = cv2.addWeighted(canvas.noise(190, 110, 4), 0.7, canvas.noise(60, 22, 4), 0.3, 0)
    cohesive = canvas.sample(field, cells) > 92
    cells = cells[cohesive | (canvas.rng.random(len(cells)) < 0.2)]
    canvas.dots(cells, _TUMOUR_CYTOPLASM, width=14, stretch=0)
    canvas.dots(cells, _NUCLEUS, width=6.4, stretch=2.2)


def _scatter(
    canvas: Canvas, zone: Zone, spacing: float, jitter: float, overhang: float = 0
) -> Points:
    """Return points over a zone, on a honeycomb grid that is shaken by `jitter`."""
    reach = canvas.layout.reach
    along = np.arange(zone.start - overhang, zone.end + overhang, spacing)
    grid = along + 1j * np.arange(-reach, reach, spacing * 0.87)[:, None]
    grid[::2] += spacing / 2
    shake = canvas.rng.uniform(-jitter, jitter, (2, grid.size)) * spacing
    return canvas.layout.lean(grid.ravel() + shake[0] + 1j * shake[1])


def _pack(
    canvas: Canvas,
    zone: Zone,
    smallest: float,
    largest: float,
    gap: float,
    tries: int,
    spread: float = 0.95,
) -> tuple[Points, Floats]:
    """Return the centres and radii of discs that fill a zone.

    There are `tries` attempts per square millimetre. Centres lie within the share `spread` of the
    core's width. Discs with a negative `gap` fuse.
    """
    rng, reach = canvas.rng, canvas.layout.reach
    count = max(0, round(tries * (zone.end - zone.start) * 2 * reach / 1e6))
    along = zone.start + rng.random(count) * (zone.end - zone.start)
    across = rng.uniform(-reach, reach, count) * spread
    centres = canvas.layout.lean(np.asarray(along + 1j * across, complex))
    to_border = np.minimum(along - zone.start, zone.end - along) - gap / 3
    radii = np.minimum(np.sort(rng.uniform(smallest, largest, count))[::-1], to_border)
    for index in range(count):
        if radii[index] >= smallest:
            room = np.abs(centres[index + 1 :] - centres[index]) - radii[index] - gap
            np.minimum(radii[index + 1 :], room, out=radii[index + 1 :])
    return centres[radii >= smallest], radii[radii >= smallest]


def _ripple(canvas: Canvas, count: int, corners: int, harmonics: range) -> Floats:
    """Return closed random waves with a standard deviation of 1, one per row."""
    spectrum = np.zeros((count, corners // 2 + 1), complex)
    phases = canvas.rng.uniform(0, 2 * np.pi, (count, len(harmonics)))
    spectrum[:, harmonics] = np.exp(1j * phases)
    return np.fft.irfft(spectrum, corners) * corners / np.sqrt(2 * len(harmonics))


def _blobs(
    canvas: Canvas,
    centres: Points,
    radii: Floats,
    corners: int,
    oval: float,
    lobes: float,
    folds: float = 0,
) -> Points:
    """Return irregular outlines, one per row, that tend to be drawn out along the core."""
    count = len(centres)
    radius = 1 + lobes * _ripple(canvas, count, corners, range(2, 5))
    if folds:
        depth = folds * np.minimum(radii / 130, 1)[:, None]
        creases = np.exp(-2.2 * _ripple(canvas, count, corners, range(2, 7)) ** 2)
        radius += depth * (0.9 - 2.2 * creases)
    rings = radius * np.exp(2j * np.pi * np.arange(corners) / corners)
    rings += oval * canvas.rng.uniform(0.1, 1, (count, 1)) * rings.conj()
    tilts = np.exp(1j * canvas.rng.normal(0, 0.5, count))
    return centres[:, None] + rings * (radii * tilts)[:, None]


def _tangents(outlines: Points) -> Points:
    # A wide chord rounds off sharp folds, where an inset outline would cross itself.
    span = max(1, outlines.shape[1] // 60)
    chords = np.roll(outlines, -span, axis=1) - np.roll(outlines, span, axis=1)
    return np.exp(1j * np.angle(chords))


def _inset(outlines: Points, depth: float | Floats) -> Points:
    return outlines + 1j * depth * _tangents(outlines)


def _beads(canvas: Canvas, outlines: Points, spacing: float) -> tuple[Points, Points]:
    """Return points about `spacing` apart along outlines, and the outline's direction at each."""
    steps = np.abs(outlines - np.roll(outlines, 1, axis=1))
    chosen = np.diff(np.cumsum(steps, axis=1) // spacing, axis=1, prepend=-1) > 0
    shake = canvas.rng.normal(0, 0.9, (2, chosen.sum()))
    return outlines[chosen] + shake[0] + 1j * shake[1], _tangents(outlines)[chosen]
