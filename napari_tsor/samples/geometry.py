"""The shape of a needle core, where its tumour lies, and how it curves on the glass.

Lengths are in microns. A point is a complex number: on a straightened core its real part runs
along the core and its imaginary part across it, from the centre line.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Points = NDArray[np.complexfloating]

GLASS = 0
BENIGN = 1


def wobble(rng: Generator, at: Floats, wavelength: float) -> Floats:
    """Return a smooth random curve, mostly within -1 and 1."""
    rates = 2 * np.pi / (wavelength * rng.uniform(0.5, 2, 5))
    return np.sin(at[..., None] * rates + rng.uniform(0, 2 * np.pi, 5)).sum(axis=-1) / 3


class Zone(NamedTuple):
    """A stretch of core with one architecture."""

    pattern: int
    start: float
    end: float


@dataclass(frozen=True)
class Layout:
    """The outline and zones of a straightened core."""

    length: float
    reach: float
    """No tissue lies further than this from the centre line."""
    outline: Points
    zones: tuple[Zone, ...]
    front: Points
    """The line across the core that each border between zones follows."""

    @classmethod
    def random(cls, rng: Generator, length: float, gleason: tuple[int, int]) -> Self:
        """Return a core of this length whose tumour has this Gleason score."""
        outline = _outline(rng, length, width=rng.uniform(640, 820))
        reach = float(np.abs(outline.imag).max()) + 10
        across = np.linspace(-reach, reach, 65)
        lean = rng.uniform(-0.25, 0.25) * across + 45 * wobble(rng, across, 450)
        front = (lean - lean.mean()) * min(1, length / 4000) + 1j * across
        return cls(length, reach, outline, _zones(rng, length, gleason), front)

    @property
    def tumour_length(self) -> float:
        return float(sum(zone.end - zone.start for zone in self.zones if zone.pattern != BENIGN))

    def lean(self, points: Points) -> Points:
        """Shift points along the core, so that a square-cut zone follows `front`."""
        return points + np.interp(points.imag, self.front.imag, self.front.real)


def _outline(rng: Generator, length: float, width: float) -> Points:
    along = np.linspace(0, length, round(length / 5))
    to_tip = np.minimum(along / rng.uniform(200, 500), along[::-1] / rng.uniform(200, 500))
    taper = np.sqrt(1 - (1 - np.minimum(to_tip, 1)) ** 2)
    sides = []
    for side in (1, -1):
        swell = 1 + 0.11 * wobble(rng, along, 1800) + 0.04 * wobble(rng, along, 350)
        nicks = 55 * np.maximum(wobble(rng, along, 260) - 0.55, 0)
        fray = 6 * wobble(rng, along, 70) + 3 * wobble(rng, along, 22)
        sides.append((along + 1j * side * taper * (width / 2 * swell - nicks + fray))[::side])
    outline = np.concatenate(sides)
    torn = 16 * wobble(rng, outline.imag, 170) + 5 * wobble(rng, outline.imag, 35)
    return np.clip(outline.real + torn, 0, length) + 1j * outline.imag


def _zones(rng: Generator, length: float, gleason: tuple[int, int]) -> tuple[Zone, ...]:
    primary, secondary = gleason
    if not primary:
        return (Zone(BENIGN, 0, length),)
    tumour = rng.uniform(0.35, 0.78)
    minor = tumour * rng.uniform(0.24, 0.34)
    gap = (1 - tumour) * rng.uniform(0.4, 0.6) if rng.random() < 0.4 else 0
    before = (1 - tumour - gap) * rng.uniform(0.25, 0.75)
    first = (tumour - minor) * rng.uniform(0.5, 0.7) if gap else tumour - minor
    shares = [
        (BENIGN, before),
        (primary, first),
        (BENIGN, gap),
        (primary, tumour - minor - first),
        (secondary, minor),
        (BENIGN, 1 - tumour - gap - before),
    ]
    zones: list[Zone] = []
    end = 0.0
    for pattern, share in shares[:: rng.choice([1, -1])]:
        if share > 0:
            start = end
            if zones and zones[-1].pattern == pattern:
                start = zones.pop().start
            end += share * length
            zones.append(Zone(pattern, start, end))
    return tuple(zones)


@dataclass(frozen=True)
class CoreAxis:
    """A core's centre line on the glass, sampled at the distances `along`."""

    along: Floats
    points: Points

    @classmethod
    def random(cls, rng: Generator, length: float) -> Self:
        """Return a random curve that runs roughly along the real axis."""
        along, step = np.linspace(0, length, round(length / 10), retstep=True)
        bow = rng.choice([1, -1]) * rng.uniform(0.2, 0.8) * min(1, length / 5000)
        heading = bow * along / length + 0.16 * wobble(rng, along, 5500)
        return cls(along, np.cumsum(step * np.exp(1j * (heading - heading.mean()))))

    def straighten(self, points: Points) -> Points:
        """Return where points on the glass lie on the straightened core.

        The result is exact only near the curve.
        """
        tangents = np.gradient(self.points, self.along)
        along = np.full(points.shape, self.along[-1] / 2)
        for _ in range(7):
            foot = np.clip(along, 0, self.along[-1])
            offset = points - np.interp(foot, self.along, self.points)
            local = foot + offset / np.interp(foot, self.along, tangents)
            along = local.real
        return local


def arrange(rng: Generator, layouts: list[Layout]) -> tuple[list[CoreAxis], complex]:
    """Lay cores side by side, and return their curves and the far corner of the glass."""
    turn = 1j ** int(rng.integers(4)) * np.exp(1j * rng.uniform(-0.55, 0.55))
    curves = []
    edge = 0.0
    for layout in layouts:
        curve = CoreAxis.random(rng, layout.length)
        points = curve.points - curve.points.mean() + rng.uniform(-300, 300)
        points += 1j * (edge + layout.reach - points.imag.min())
        edge = points.imag.max() + layout.reach + rng.uniform(400, 600)
        curves.append(CoreAxis(curve.along, points * turn))
    every = np.concatenate([curve.points for curve in curves])
    margin = (max(layout.reach for layout in layouts) + 200) * (1 + 1j)
    near = complex(every.real.min(), every.imag.min()) - margin
    far = complex(every.real.max(), every.imag.max()) + margin
    return [CoreAxis(curve.along, curve.points - near) for curve in curves], far - near
