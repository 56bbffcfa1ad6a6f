"""Prostate histology: stroma, benign glands and Gleason patterns 3, 4 and 5, in microns."""

import cv2
import numpy as np

from napari_tsor.samples.canvas import CANVAS_MPP, Canvas, Pixels
from napari_tsor.samples.geometry import BENIGN, Floats, Points, Zone

_LUMEN = (1, 3)
_SECRETION = (12, 60)
_BENIGN_CYTOPLASM = (30, 52)
_TUMOUR_CYTOPLASM = (52, 88)
_NUCLEUS = (172, 78)
_SPINDLE_NUCLEUS = (135, 95)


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
    grain = cv2.convertScaleAbs(canvas.noise(2.6, 2.6), alpha=0.36, beta=82) & inside
    grainy = cv2.multiply(canvas.dye, cv2.merge([grain, grain]), scale=1 / 128)
    canvas.dye = cv2.GaussianBlur(grainy, (3, 3), 0.65)
    return patterns & inside


def _stroma(canvas: Canvas) -> None:
    """Wavy collagen and muscle fibres with clefts, and spindle nuclei that follow them."""
    fibres = cv2.addWeighted(canvas.noise(34, 3.6, 2), 0.58, canvas.noise(110, 17, 2), 0.42, 0)
    rows, columns = np.indices(fibres.shape, np.float32)
    sway = canvas.noise(210, 150, 2).astype(np.float32) * 0.22
    sway = cv2.blur(sway + canvas.noise(26, 30, 2) * np.float32(0.016), (7, 7))
    fibres = cv2.remap(
        fibres, columns, rows + sway - 30, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    fibres = cv2.addWeighted(fibres, 0.85, canvas.noise(260, 110, 2), 0.15, 0)
    levels = np.arange(256)
    eosin = np.interp(levels, [45, 85, 128, 215], [12, 72, 104, 150]).astype(np.uint8)
    dye = cv2.merge([cv2.LUT(fibres, eosin // 7), cv2.LUT(fibres, eosin)])
    canvas.dye = cv2.resize(dye, (canvas.width, canvas.height))

    cells = _scatter(canvas, Zone(BENIGN, 0, canvas.layout.length), spacing=23, jitter=1)
    crowding = canvas.sample(canvas.noise(240, 90, 8), cells)
    cells = cells[canvas.rng.uniform(-80, 300, len(cells)) < crowding]
    slope = (canvas.sample(sway, cells - 8) - canvas.sample(sway, cells + 8)) * (CANVAS_MPP / 8)
    axes = np.exp(1j * (np.arctan(slope) + canvas.rng.normal(0, 0.2, len(cells))))
    canvas.dots(cells, _SPINDLE_NUCLEUS, width=2.6, stretch=9, axes=axes)
    canvas.dots(cells[::7] + 9j, _NUCLEUS, width=4, stretch=1)


def _benign(canvas: Canvas, zone: Zone) -> None:
    """Large, well-spaced glands with infoldings, lined by basal and pale secretory cells."""
    centres, radii = _pack(canvas, zone, smallest=62, largest=175, gap=42, tries=26)
    walls = _blobs(canvas, centres, radii, corners=360, oval=0.3, lobes=0.09, folds=0.085)
    canvas.fill(walls, _BENIGN_CYTOPLASM)
    tufts = _ripple(canvas, len(walls), 360, range(14, 30))
    canvas.fill(_inset(walls, 20 + 3 * tufts), _LUMEN)
    amylacea = (radii > 95) & (canvas.rng.random(len(radii)) < 0.25)
    for share, dye in ((0.24, (22, 105)), (0.18, (16, 75)), (0.11, (26, 115))):
        canvas.fill(_blobs(canvas, centres[amylacea], radii[amylacea] * share, 24, 0, 0.03), dye)
    basal, tangents = _beads(canvas, _inset(walls, 1), spacing=10)
    canvas.dots(basal, _NUCLEUS, width=3, stretch=4, axes=tangents)
    secretory, tangents = _beads(canvas, _inset(walls, 8), spacing=6.5)
    canvas.dots(secretory, _NUCLEUS, width=4.6, stretch=2.5, axes=tangents * 1j)


def _discrete_glands(canvas: Canvas, zone: Zone) -> None:
    """Pattern 3: small, crowded, separate glands with one layer of cells."""
    centres, radii = _pack(canvas, zone, smallest=22, largest=44, gap=6, tries=1100)
    walls = _blobs(canvas, centres, radii, corners=96, oval=0.14, lobes=0.035)
    canvas.fill(walls, _TUMOUR_CYTOPLASM)
    lumina = _inset(walls, 14.5 + _ripple(canvas, len(walls), 96, range(3, 9)))
    canvas.fill(lumina, _LUMEN)
    canvas.fill(_inset(lumina, 3)[radii > 30][::6], _SECRETION)
    canvas.dots(_beads(canvas, _inset(walls, 4.5), 8.5)[0], _NUCLEUS, width=5.8, stretch=1.5)


def _cribriform(canvas: Canvas, zone: Zone) -> None:
    """Pattern 4: fused masses of cells, pierced by punched-out lumina."""
    centres, radii = _pack(canvas, zone, smallest=42, largest=175, gap=7, tries=260)
    masses = _blobs(canvas, centres, radii, corners=240, oval=0.16, lobes=0.05, folds=0.018)
    canvas.fill(masses, _TUMOUR_CYTOPLASM)
    interior = canvas.mark(canvas.blank(), _inset(masses, 7), 1)
    cells = _scatter(canvas, zone, spacing=10.5, jitter=0.35, overhang=90)
    cells = cells[canvas.sample(interior, cells) > 0]
    rim, _ = _beads(canvas, _inset(masses, 4), spacing=9.5)
    canvas.dots(np.concatenate([cells, rim]), _NUCLEUS, width=5.6, stretch=1.5)

    holes = _scatter(canvas, zone, spacing=41, jitter=0.22, overhang=90)
    holes = holes[canvas.sample(canvas.mark(canvas.blank(), _inset(masses, 21), 1), holes) > 0]
    sizes = canvas.rng.triangular(5, 11, 19, len(holes))
    collars = _blobs(canvas, holes, sizes + 3, corners=16, oval=0.13, lobes=0.04)
    canvas.fill(collars, _TUMOUR_CYTOPLASM)
    canvas.fill(_inset(collars, 3), _LUMEN)


def _sheets(canvas: Canvas, zone: Zone) -> None:
    """Pattern 5: solid sheets that break up into cords and single cells, with no lumina."""
    cells = _scatter(canvas, zone, spacing=11.5, jitter=0.45)
    field = cv2.addWeighted(canvas.noise(190, 110, 4), 0.7, canvas.noise(60, 22, 4), 0.3, 0)
    cohesive = canvas.sample(field, cells) > 102
    cells = cells[cohesive | (canvas.rng.random(len(cells)) < 0.2)]
    canvas.dots(cells, _TUMOUR_CYTOPLASM, width=14, stretch=0)
    canvas.dots(cells, _NUCLEUS, width=6.4, stretch=2.2)


def _scatter(
    canvas: Canvas, zone: Zone, spacing: float, jitter: float, overhang: float = 0
) -> Points:
    """A shaken honeycomb of points over a zone."""
    reach = canvas.layout.reach
    along = np.arange(zone.start - overhang, zone.end + overhang, spacing)
    grid = along + 1j * np.arange(-reach, reach, spacing * 0.87)[:, None]
    grid[::2] += spacing / 2
    shake = canvas.rng.uniform(-jitter, jitter, (2, grid.size)) * spacing
    return canvas.layout.lean(grid.ravel() + shake[0] + 1j * shake[1])


def _pack(
    canvas: Canvas, zone: Zone, smallest: float, largest: float, gap: float, tries: int
) -> tuple[Points, Floats]:
    """Centres and radii of discs that fill a zone, from `tries` throws per square millimetre."""
    rng, reach = canvas.rng, canvas.layout.reach
    count = round(tries * (zone.end - zone.start) * 2 * reach / 1e6)
    along = rng.uniform(zone.start, zone.end, count)
    centres = canvas.layout.lean(along + 1j * rng.uniform(-reach, reach, count) * 0.9)
    to_border = np.minimum(along - zone.start, zone.end - along) + 10
    radii = np.minimum(np.sort(rng.uniform(smallest, largest, count))[::-1], to_border)
    for index in range(count):
        if radii[index] >= smallest:
            room = np.abs(centres[index + 1 :] - centres[index]) - radii[index] - gap
            np.minimum(radii[index + 1 :], room, out=radii[index + 1 :])
    return centres[radii >= smallest], radii[radii >= smallest]


def _ripple(canvas: Canvas, count: int, corners: int, harmonics: range) -> Floats:
    """Closed random waves with a standard deviation of 1, one per row."""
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
    """Irregular outlines, one per row, that tend to be drawn out along the core."""
    count = len(centres)
    radius = 1 + lobes * _ripple(canvas, count, corners, range(2, 5))
    if folds:
        depth = folds * np.minimum(radii / 130, 1)[:, None]
        radius += depth * (1 - 1.6 * np.abs(_ripple(canvas, count, corners, range(3, 8))))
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
    """Points about `spacing` apart along outlines, and the direction of the outline at each."""
    steps = np.abs(outlines - np.roll(outlines, 1, axis=1))
    chosen = np.diff(np.cumsum(steps, axis=1) // spacing, axis=1, prepend=-1) > 0
    shake = canvas.rng.normal(0, 0.9, (2, chosen.sum()))
    return outlines[chosen] + shake[0] + 1j * shake[1], _tangents(outlines)[chosen]
