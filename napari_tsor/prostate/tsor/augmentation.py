"""The augmentation pipelines, among them Module 2's aug1 and aug2.

A whole batch is augmented at once, on the device, with other settings for each patch.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from napari_tsor.prostate.tsor.stain import stain_change

_LUMA = np.array([0.299, 0.587, 0.114])
_DEGREES_OF_WARP = 20

Views = tuple[Tensor, Tensor]
"""A batch of augmented pixels and their masks, on the device."""


@dataclass(frozen=True)
class Pipeline:
    """The kinds of change that an augmentation makes, and how strong they are."""

    flips: bool = False
    warp: float = 0
    """The share of patches that are rotated and scaled. The rest keep their exact sharpness."""
    zoom: tuple[float, float] = (1, 1)
    stain: bool = False
    jitter: tuple[float, float, float, float] = (0, 0, 0, 0)
    """The largest changes of brightness, contrast and saturation, as shares, and hue, in turns."""
    grey: float = 0
    """The share of patches that lose their colour."""
    softness: tuple[float, float] = (0, 0)
    """The range of blur: 1 is a 3x3 Gaussian blur, and a value below 0 sharpens."""


PIPELINES = {
    "none": Pipeline(),
    "paper": Pipeline(flips=True, warp=0.5, zoom=(0.9, 1.1), jitter=(0.15, 0.15, 0.2, 0.04)),
    "strong": Pipeline(
        flips=True,
        warp=0.5,
        zoom=(0.85, 1.15),
        stain=True,
        jitter=(0.1, 0.15, 0.25, 0.04),
        softness=(-0.6, 0.6),
    ),
    "aug1": Pipeline(
        flips=True, warp=1, zoom=(1, 2), jitter=(0.3, 0.3, 0.2, 0.1), grey=0.2, softness=(0, 1)
    ),
    "aug2": Pipeline(stain=True),
}


class PatchSettings(NamedTuple):
    """The random settings of a batch. Each field has an entry for each patch.

    They travel to the device as one table, with a row for each patch: 12 columns for each of the
    two matrices, then one for each of the eight other fields.
    """

    stain: Any
    """The 3x4 matrix of equation 3."""
    colour: Any
    """The 3x4 matrix of brightness, contrast, saturation and hue."""
    cos: Any
    """The cosine of the rotation, divided by the zoom."""
    sin: Any
    """The sine of the rotation, divided by the zoom."""
    right: Any
    """The shift of the crop, in half sides of a patch. So is `down`."""
    down: Any
    flip_x: Any
    """1 to flip and 0 not to. So are `flip_y` and `transposed`."""
    flip_y: Any
    transposed: Any
    softness: Any

    def as_table(self) -> NDArray[np.float32]:
        return np.hstack([field.reshape(len(field), -1) for field in self]).astype(np.float32)

    @classmethod
    def from_table(cls, table: Tensor) -> Self:
        stain, colour, others = table.split([12, 12, 8], dim=1)
        return cls(stain.view(-1, 3, 4), colour.view(-1, 3, 4), *others.unbind(1))


def draw(pipeline: Pipeline, count: int, random: np.random.Generator) -> NDArray[np.float32]:
    """Draw `PatchSettings` for `count` patches, and return them as a table."""

    def between(low: float, high: float) -> NDArray[np.float64]:
        return random.uniform(low, high, count)

    stain = stain_change(random, count) if pipeline.stain else np.zeros((count, 3, 4))
    brightness, contrast, saturation, hue = (between(-most, most) for most in pipeline.jitter)
    saturation = np.where(between(0, 1) < pipeline.grey, -1, saturation)

    warped = between(0, 1) < pipeline.warp
    angle = np.where(warped, np.radians(between(-_DEGREES_OF_WARP, _DEGREES_OF_WARP)), 0)
    scale = np.where(warped, 1 / between(*pipeline.zoom), 1)
    room_to_shift = np.maximum(0, 1 - scale)
    flip_chance = 0.5 if pipeline.flips else 0
    return PatchSettings(
        stain=stain,
        colour=_colour_matrices(1 + brightness, 1 + contrast, 1 + saturation, hue),
        cos=scale * np.cos(angle),
        sin=scale * np.sin(angle),
        right=between(-1, 1) * room_to_shift,
        down=between(-1, 1) * room_to_shift,
        flip_x=between(0, 1) < flip_chance,
        flip_y=between(0, 1) < flip_chance,
        transposed=between(0, 1) < flip_chance,
        softness=between(*pipeline.softness),
    ).as_table()


def _colour_matrices(brightness: Any, contrast: Any, saturation: Any, hue: Any) -> Any:
    """Return (n, 3, 4) affine maps of colour. The last column multiplies the patch's mean grey."""
    brightness, contrast, saturation, angle = (
        values[:, None, None] for values in (brightness, contrast, saturation, 2 * np.pi * hue)
    )
    about_grey = np.cross(np.eye(3), np.ones(3) / np.sqrt(3))
    turn = np.cos(angle) * np.eye(3) + np.sin(angle) * about_grey + (1 - np.cos(angle)) / 3
    mixing = contrast * turn @ (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    return brightness * np.concatenate([mixing, (1 - contrast).repeat(3, axis=1)], axis=2)


def augment(pipeline: Pipeline, pixels: Tensor, masks: Tensor, table: Tensor) -> Views:
    """Return uint8 (n, side, side, 3) pixels and their masks, augmented, as floats.

    `table` holds the settings that `draw` gave for this pipeline.
    """
    if pipeline == PIPELINES["none"]:
        return pixels, masks
    settings = PatchSettings.from_table(table)
    stain, colour = settings.stain, settings.colour
    planes = pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    masks = masks[:, None].float()
    if pipeline.flips or pipeline.warp:
        planes, masks = (_warp(picture, settings) for picture in (planes, masks))
    if pipeline.stain:
        planes = _mix(planes.clamp_(min=1).div_(255).log_().neg_(), stain[..., :3], stain[..., 3])
        planes = planes.exp_().clamp_(max=255)
    if any(pipeline.jitter):
        grey = planes.mean(dim=(2, 3)) @ planes.new_tensor(_LUMA)
        planes = _mix(planes, colour[..., :3], colour[..., 3] * grey[:, None])
    if any(pipeline.softness):
        padded = functional.pad(planes, (1, 1, 1, 1), mode="replicate")
        rows = (padded[:, :, :-2] + padded[:, :, 2:]).add_(padded[:, :, 1:-1], alpha=2)
        blurred = (rows[..., :-2] + rows[..., 2:]).add_(rows[..., 1:-1], alpha=2).div_(16)
        planes = planes.lerp_(blurred, settings.softness.view(-1, 1, 1, 1))
    # A crop can miss the tissue, and an empty mask would pool to NaN.
    return planes.clamp_(0, 255).permute(0, 2, 3, 1).contiguous(), masks[:, 0] + 1e-4


def _mix(planes: Tensor, matrices: Tensor, offsets: Tensor) -> Tensor:
    return torch.baddbmm(offsets[..., None], matrices, planes.flatten(2)).view_as(planes)


def _warp(planes: Tensor, settings: PatchSettings) -> Tensor:
    """Flip, rotate, zoom and shift each patch, in one resampling."""
    side = planes.shape[2]
    each = PatchSettings(*(field[..., None, None] for field in settings))  # to span the pixels
    centres = (2 * torch.arange(side, device=planes.device) + 1) / side - 1
    y = centres[:, None] * (1 - 2 * each.flip_y)
    x = centres * (1 - 2 * each.flip_x)
    across = (each.cos * x + each.right) - each.sin * y
    along = (each.cos * y + each.down) + each.sin * x
    grid = torch.stack(
        [across.lerp(along, each.transposed), along.lerp(across, each.transposed)], dim=-1
    )
    return functional.grid_sample(planes, grid, padding_mode="reflection", align_corners=False)
