"""Augmentation of a whole batch at once, on the device, with other settings for each patch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from napari_tsor.prostate.tsor.stain import stain_change

_LUMA = np.array([0.299, 0.587, 0.114])
_DEGREES_OF_WARP = 20


@dataclass(frozen=True)
class Pipeline:
    flips: bool = False
    warp: float = 0
    """The share of patches that are rotated and scaled. The rest keep their exact sharpness."""
    zoom: tuple[float, float] = (1, 1)
    stain: bool = False
    jitter: tuple[float, float, float, float] = (0, 0, 0, 0)
    """Brightness, contrast and saturation as shares; hue in turns."""
    grey: float = 0
    softness: tuple[float, float] = (0, 0)
    """1 is a 3x3 Gaussian blur; below 0 sharpens."""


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


def draw(pipeline: Pipeline, count: int, random: np.random.Generator) -> NDArray[np.float32]:
    """A row of settings for each patch: 3x4 for stain, 3x4 for colour, and 8 for the rest."""

    def between(low: float, high: float) -> NDArray[np.float64]:
        return random.uniform(low, high, count)

    stain = stain_change(random, count) if pipeline.stain else np.zeros((count, 3, 4))
    brightness, contrast, saturation, hue = (between(-most, most) for most in pipeline.jitter)
    saturation = np.where(between(0, 1) < pipeline.grey, -1, saturation)
    colour = _colour_matrices(1 + brightness, 1 + contrast, 1 + saturation, hue)

    warped = between(0, 1) < pipeline.warp
    angle = warped * np.radians(between(-_DEGREES_OF_WARP, _DEGREES_OF_WARP))
    scale = np.where(warped, 1 / between(*pipeline.zoom), 1)
    shifts = [between(-1, 1) * np.maximum(0, 1 - scale) for _ in "xy"]
    turns = [pipeline.flips & (between(0, 1) < 0.5) for _ in ("x", "y", "transposed")]
    rest = [scale * np.cos(angle), scale * np.sin(angle), *shifts, *turns]
    rest.append(between(*pipeline.softness))
    rows = [stain.reshape(count, 12), colour.reshape(count, 12), np.transpose(rest)]
    return np.hstack(rows).astype(np.float32)


def _colour_matrices(brightness: Any, contrast: Any, saturation: Any, hue: Any) -> Any:
    """The last column multiplies the patch's mean grey."""
    brightness, contrast, saturation, angle = (
        values[:, None, None] for values in (brightness, contrast, saturation, 2 * np.pi * hue)
    )
    about_grey = np.cross(np.eye(3), np.ones(3) / np.sqrt(3))
    turn = np.cos(angle) * np.eye(3) + np.sin(angle) * about_grey + (1 - np.cos(angle)) / 3
    mixing = contrast * turn @ (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    return brightness * np.concatenate([mixing, (1 - contrast).repeat(3, axis=1)], axis=2)


def augment(
    pipeline: Pipeline, pixels: Tensor, masks: Tensor, settings: Tensor
) -> tuple[Tensor, Tensor]:
    """uint8 (n, side, side, 3) pixels and their masks, as floats of the same shapes."""
    if pipeline == PIPELINES["none"]:
        return pixels, masks
    stain, colour = settings[:, :24].view(-1, 2, 3, 4).unbind(1)
    planes = pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    masks = masks[:, None].float()
    if pipeline.flips or pipeline.warp:
        planes, masks = (_warp(picture, settings[:, 24:31]) for picture in (planes, masks))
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
        planes = planes.lerp_(blurred, settings[:, 31].view(-1, 1, 1, 1))
    # A crop can miss the tissue, and an empty mask would pool to NaN.
    return planes.clamp_(0, 255).permute(0, 2, 3, 1).contiguous(), masks[:, 0] + 1e-4


def _mix(planes: Tensor, matrices: Tensor, offsets: Tensor) -> Tensor:
    return torch.baddbmm(offsets[..., None], matrices, planes.flatten(2)).view_as(planes)


def _warp(planes: Tensor, settings: Tensor) -> Tensor:
    side = planes.shape[2]
    cos, sin, right, down, flip_x, flip_y, transposed = settings.view(-1, 7, 1, 1).unbind(1)
    centres = (2 * torch.arange(side, device=planes.device) + 1) / side - 1
    y, x = centres[:, None] * (1 - 2 * flip_y), centres * (1 - 2 * flip_x)
    across, along = (cos * x + right) - sin * y, (cos * y + down) + sin * x
    grid = torch.stack([across.lerp(along, transposed), along.lerp(across, transposed)], dim=-1)
    return functional.grid_sample(planes, grid, padding_mode="reflection", align_corners=False)
