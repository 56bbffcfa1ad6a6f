"""Slides made to order, and the command as a user runs it."""

import csv
import os
import pathlib
import subprocess
import sys

import cv2
import numpy as np
import psutil
import tifffile

ROOT = pathlib.Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "stored"
"""A file of each stored format, as each release wrote it."""
STAINS = {
    "haematoxylin": (0.65, 0.70, 0.29),
    "eosin": (0.07, 0.99, 0.11),
    "dab": (0.27, 0.57, 0.78),
    "aniline blue": (0.85, 0.51, 0.11),
}


def write_slide(path, image, mpp=1.94, factors=(1, 4, 16), tile=(256, 256), **options):
    """A lossless pyramid. `mpp` is a number, an (x, y) pair or None."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"compression": "zlib", "compressionargs": {"level": 1}, **options}
    with tifffile.TiffWriter(path) as tiff:
        for factor in factors:
            size = (image.shape[1] // factor, image.shape[0] // factor)
            whole = image[: size[1] * factor, : size[0] * factor]
            if mpp is not None:
                options["resolution"] = tuple(1e4 / (np.broadcast_to(mpp, 2) * factor))
                options["resolutionunit"] = "centimeter"
            tiff.write(
                cv2.resize(whole, size, interpolation=cv2.INTER_AREA),
                photometric="rgb",
                tile=tile,
                subfiletype=int(factor > 1),
                metadata=None,
                **options,
            )
    return path


def change_between_samples(path):
    """Alter one byte that the fingerprint does not read, and keep the file's size and date."""
    state, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) - 20_000] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def restained(image, haematoxylin_as, eosin_as):
    """The same tissue with its two dyes swapped for others; None leaves one out."""
    density = -np.log(np.maximum(image, 1) / image[0, 0]).astype(np.float32)
    basis = np.array([STAINS["haematoxylin"], STAINS["eosin"]], np.float32)
    amounts = np.maximum(density @ np.linalg.pinv(basis), 0)
    dyes = np.array([STAINS.get(name, (0, 0, 0)) for name in (haematoxylin_as, eosin_as)])
    return (245 * np.exp(-amounts @ dyes)).astype(np.uint8)


def tsor(*arguments):
    command = [sys.executable, "-m", "napari_tsor.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, encoding="utf-8")


def python(code, *arguments):
    """The output of a program run in a new interpreter."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def tiny_encoder(path, name="test_efficientnet"):
    """Settings for a small untrained encoder, which makes training take seconds."""
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=0)
    side = network.pretrained_cfg["input_size"][-1]
    with torch.no_grad():  # untrained batch norms would let the signal die away
        for _ in range(30):
            network(torch.rand(4, 3, side, side) * 2 - 1)
    safetensors.torch.save_file(network.state_dict(), path)
    return {"encoder": name, "encoder_weights": path}


def shorten_training(set_attribute):
    """Fit the heads briefly, try fp16 on one slide, and leave converting the heads to grading."""
    from napari_tsor.prostate.training import build_model
    from napari_tsor.prostate.training.heads import fitting, half_precision

    set_attribute(fitting, "_MIN_STEPS", 40)
    set_attribute(half_precision, "_PATCHES", 1)
    set_attribute(build_model, "open_readout", lambda *_: None)


def job_that_counts(steps, listener):
    import time

    from napari_tsor import Progress

    print("Libraries print; that must not disturb the replies.", flush=True)
    for step in range(steps):
        listener(Progress(f"Step {step}", step, steps))
        time.sleep(0.01)
    return steps


def job_killed_in_mid_write(job, config, name, listener):
    """Runs a job until it has written half of the first file whose name ends so."""
    import napari_tsor

    write = pathlib.Path.write_bytes

    def write_half_and_die(path, content):
        if not path.name.endswith(name):
            return write(path, content)
        write(path, content[: len(content) // 2])
        return psutil.Process().kill()

    if job == "train":
        shorten_training(setattr)
    pathlib.Path.write_bytes = write_half_and_die
    getattr(napari_tsor, job)(config, listener)


def job_that_kills_its_first_worker(file, listener):
    """The first to try it dies in mid-write. It returns the process that wrote the file."""
    from napari_tsor.storage import atomic

    with atomic(file) as draft:
        draft.write_text("half")
        if file.stem == "fatal" and not (tried := file.with_suffix(".tried")).exists():
            tried.touch()
            psutil.Process().kill()
        draft.write_text("whole")
    return psutil.Process().pid


def job_that_dies(item, listener):
    psutil.Process().kill()


def write_sicap(root):
    """One slide of two regions, laid out as SICAPv2 is, and the picture that it was cut from."""
    import openpyxl
    from PIL import Image

    from napari_tsor import make_phantom

    image = make_phantom(4, 1, mpp=0.97, length_mm=1).image[256:1024, 256:1280]
    mask = np.zeros(image.shape[:2], np.uint8)
    mask[:, 600:] = 2
    places = [(1, y, x) for y in (0, 1) for x in (0, 1, 2)] + [(2, 0, 0)]
    for folder, picture in (("images", image), ("masks", mask)):
        (root / folder).mkdir(parents=True)
        for region, y, x in places:
            name = f"16B01_Block_Region_{region}_{y}_{x}_xini_{1024 * x}_yini_{1024 * y}.png"
            Image.fromarray(picture[256 * y :][:512, 256 * x :][:, :512]).save(root / folder / name)
    (root / "images/16B02_Block_Region_1_0_0_xini_0_yini_0.jpg").write_text("cut short")
    book = openpyxl.Workbook()
    book.active.append(["slide_id", "patient_id", "Gleason_primary", "Gleason_secondary"])
    for name in ("16B01", "16B02"):
        book.active.append([name, name, 4, 4])
    book.save(root / "wsi_labels.xlsx")
    return image
