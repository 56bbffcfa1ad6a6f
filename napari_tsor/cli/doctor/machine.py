"""Faults that show only when a library is loaded, or a folder written to."""

import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from napari_tsor import __version__
from napari_tsor.caches import list_caches, readable_size
from napari_tsor.cli.doctor.finding import Finding, pip
from napari_tsor.storage import cache_dir, data_dir

_PATIENCE_S = 180  # a virus scanner can take minutes over torch's first start
_LOW_DISK = 2e9
_SOFTWARE_RENDERERS = re.compile("llvmpipe|softpipe|swiftshader|basic render", re.IGNORECASE)
_OLDEST_OPENGL = (2, 1)

_READERS = """
import cv2, imagecodecs, openslide, pydicom, pylibCZIrw.czi, tifffile, tifffile.zarr
imagecodecs.jpeg8_version(), imagecodecs.jpeg2k_version()
facts = f"OpenSlide {openslide.__library_version__}, tifffile {tifffile.__version__}"
"""
_CPU = """
from napari_tsor.prostate.inference.runtime.with_openvino import openvino
facts = openvino.Core().get_property("CPU", "FULL_DEVICE_NAME").strip()
"""
_TORCH = """
import timm, torch
gpus = [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())]
for device in ("cuda", "cpu") if gpus else ("cpu",):
    (torch.ones(2, device=device) + 1).cpu().numpy()
if torch.backends.mps.is_available():
    gpus.append("Apple GPU")
facts = {"gpus": gpus, "version": torch.__version__, "cuda": torch.version.cuda}
"""
_ENCODER = """
import huggingface_hub
from napari_tsor.prostate.config import DEFAULT_ENCODER
found = huggingface_hub.try_to_load_from_cache(f"timm/{DEFAULT_ENCODER}", "model.safetensors")
facts = isinstance(found, str)
"""


class _ProbeError(Exception):
    """A probe's process failed. The message is what it said as it ended."""


def _probe(*arguments: str) -> Any:
    """Run a new Python process, and return the JSON that it prints last."""
    command = [sys.executable, "-P", "-X", "utf8", *arguments]
    try:
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", timeout=_PATIENCE_S
        )
    except subprocess.TimeoutExpired:
        raise _ProbeError(f"it had not loaded after {_PATIENCE_S} seconds") from None
    if done.returncode:
        lines = [line.strip() for line in done.stderr.splitlines() if line.strip()]
        # A traceback ends with its cause; Qt names the cause first and then aborts.
        said = lines[:1] if done.returncode == -signal.SIGABRT else lines[-1:]
        raise _ProbeError("".join(said)[:300] or f"it crashed (exit status {done.returncode})")
    return json.loads(done.stdout.splitlines()[-1])


def _facts(program: str) -> Any:
    """Run a program in a new process, and return its variable `facts`."""
    return _probe("-c", f"{program}\nimport json\nprint(json.dumps(facts))")


def _reinstall(*names: str) -> str:
    return pip("install", "--upgrade", "--force-reinstall", "--no-deps", *names)


def system() -> Finding:
    """Report the versions of this package, Python and the operating system."""
    python = f"Python {platform.python_version()} ({sys.executable})"
    return Finding("ok", f"napari-tsor {__version__}", f"{python} on {platform.platform()}")


def slide_readers() -> Finding:
    """Check that the libraries that read slides load."""
    try:
        return Finding("ok", "Slide readers", _facts(_READERS))
    except _ProbeError as error:
        names = (
            "openslide-bin",
            "openslide-python",
            "tifffile",
            "imagecodecs",
            "pydicom",
            "pylibCZIrw",
        )
        return Finding("FAULT", "Slide readers", str(error), _reinstall(*names))


def window() -> Finding:
    """Check that Qt can open a window with a recent enough OpenGL."""
    is_linux = sys.platform == "linux"
    if is_linux and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        return Finding("note", "Window", "there is no screen; all commands but demo and view work")
    driver = "Update the graphics driver. A remote desktop may offer no OpenGL at all."
    try:
        facts = _probe("-m", "napari_tsor.gui.window.opengl_probe")
    except _ProbeError as error:
        libraries = (
            "Check DISPLAY. On Debian and Ubuntu, `python3 resources/install.py demo` adds the "
            "system libraries that Qt and OpenGL need."
        )
        return Finding("FAULT", "Window", str(error), libraries if is_linux else driver)
    detail = f"OpenGL {facts['version'] or 'is missing'}, {facts['renderer']}"
    if tuple(map(int, re.findall(r"\d+", facts["version"] or "")[:2])) < _OLDEST_OPENGL:
        return Finding("FAULT", "Window", f"{detail}; napari needs 2.1", driver)
    if _SOFTWARE_RENDERERS.search(facts["renderer"]):
        return Finding("note", "Window", f"{detail}; it is drawn in software, so panning is slower")
    return Finding("ok", "Window", detail)


def cpu_runtime() -> Finding:
    """Check that OpenVINO loads and finds the CPU."""
    try:
        return Finding("ok", "Grading on the CPU", f"OpenVINO on {_facts(_CPU)}")
    except _ProbeError as error:
        return Finding("FAULT", "Grading on the CPU", str(error), _reinstall("openvino"))


def torch_and_gpu() -> Finding:
    """Check that PyTorch works, and that it can use the GPU if there is one."""
    build = "Install torch and torchvision together, in the build that pytorch.org gives for you."
    try:
        facts = _facts(_TORCH)
    except _ProbeError as error:
        if sys.platform == "win32":
            build += "\nOn Windows, it also needs Microsoft's Visual C++ Redistributable."
        return Finding("FAULT", "PyTorch", str(error), build)
    if facts["gpus"]:
        return Finding("ok", "PyTorch", f"{facts['version']}, with {', '.join(facts['gpus'])}")
    if not shutil.which("nvidia-smi"):
        return Finding("ok", "PyTorch", f"{facts['version']}, on the CPU; no GPU was found")
    if facts["cuda"]:
        detail = f"there is an NVIDIA driver, but no GPU that CUDA {facts['cuda']} can use"
        return Finding("note", "PyTorch", detail, "Update the NVIDIA driver.")
    detail = f"there is an NVIDIA driver, but {facts['version']} is built for the CPU alone"
    return Finding("note", "PyTorch", detail, build)


def encoder() -> Finding:
    """Check whether the default encoder has been downloaded."""
    try:
        if _facts(_ENCODER):
            return Finding("ok", "Encoder", "it is downloaded, so nothing needs the network")
    except _ProbeError as error:
        return Finding("FAULT", "Encoder", str(error), "Put the faults above right first.")
    detail = "the first training or demo will download it from huggingface.co"
    return Finding("note", "Encoder", detail, "Without a network, train with --encoder-weights.")


def folders() -> Iterator[Finding]:
    """Check that the data and cache folders can be written, and have room."""
    elsewhere = "Set TSOR_HOME to a folder that you can write to, on a disk with room."
    for subject, folder in (("Data folder", data_dir()), ("Cache folder", cache_dir())):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            detail = f"{folder} cannot be written ({error.strerror})"
            yield Finding("FAULT", subject, detail, elsewhere)
            continue
        used = sum(cache.size() for cache in list_caches() if cache.folder.parent == folder)
        free = shutil.disk_usage(folder).free
        detail = f"{folder}; {readable_size(used)} used, {readable_size(free)} free"
        if free < _LOW_DISK:
            yield Finding("note", subject, detail, f"Run `tsor cache --clear`. Or: {elsewhere}")
        else:
            yield Finding("ok", subject, detail)
