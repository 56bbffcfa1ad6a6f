"""What the benchmarks share: the baseline, generated slides and the clock."""

import argparse
import os
import platform
import statistics
import time
from pathlib import Path

import numpy as np
import openslide
import timm
import torch

from napari_tsor import make_phantom, read_card, write_phantom
from napari_tsor.prostate.inference.runtime.with_torch import load_readout
from napari_tsor.prostate.model_card import ENCODER_FILE, HEAD_FILE, model_folder

BASELINE_BATCH = 64  # a biopsy is one batch; a larger slide in one would exhaust the memory


class Baseline:
    """OpenSlide and an eager timm model.

    It is handed the patches' places, so it pays nothing for finding tissue or for a heatmap.
    """

    def __init__(self, model, device="cpu", dtype=torch.float32):
        folder = model_folder(model)
        self.card = read_card(folder).encoder
        self.device, self.dtype = device, dtype
        overlay = {"file": str(folder / ENCODER_FILE)}
        self.network = timm.create_model(
            self.card.name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0
        )
        self.network.eval().to(device, dtype)
        self.head = load_readout(folder / HEAD_FILE).heads[0]
        self.mean, self.std = (
            torch.tensor(values, device=device).view(1, 3, 1, 1)
            for values in (self.card.mean, self.card.std)
        )

    @torch.inference_mode()
    def grade(self, result):
        side, cells = self.card.patch_px, result.attention.cells
        step = self.card.mpp / result.pixel_size.x
        embeddings = []
        with openslide.OpenSlide(result.path) as slide:
            level = slide.get_best_level_for_downsample(step * 1.02)
            size = round(side * step / slide.level_downsamples[level])
            for start in range(0, len(cells), BASELINE_BATCH):
                places = (cells[start : start + BASELINE_BATCH, ::-1] * side * step).astype(int)
                patches = [
                    slide.read_region(place, level, (size, size))
                    .convert("RGB")
                    .resize((side, side))
                    for place in places.tolist()
                ]
                pixels = torch.from_numpy(np.stack(patches)).to(self.device)
                batch = (pixels.permute(0, 3, 1, 2).contiguous() / 255 - self.mean) / self.std
                embeddings.append(self.network(batch.to(self.dtype)).float().cpu())
        return self.head(torch.cat(embeddings)[None], torch.ones(1, len(cells)))


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("slides", nargs="*", type=Path)
    parser.add_argument("--model", type=Path)
    return parser


def generated_slides(folder):
    """A short core, a usual one, and ten times that, at a scanner's 20x."""
    shapes = {"small": (1, 3), "usual": (1, 12), "tenfold": (10, 12)}
    paths = []
    for seed, (name, (cores, length_mm)) in enumerate(shapes.items(), 9000):
        paths.append(Path(folder, f"synthetic-{name}.tiff"))
        phantom = make_phantom(3, seed, mpp=0.485, cores=cores, length_mm=length_mm)
        write_phantom(phantom, paths[-1])
    return paths


def median_seconds(work, repeats):
    """After one run that warms it up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def describe_machine():
    return f"{platform.platform()}, {os.cpu_count()} cores, torch {torch.__version__}"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
