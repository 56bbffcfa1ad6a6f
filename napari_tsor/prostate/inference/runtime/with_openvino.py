"""The network on the CPU. It is converted once and cached, after which torch is not needed."""

import hashlib
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from napari_tsor import __version__
from napari_tsor.progress import Listener, Progress
from napari_tsor.prostate.inference.runtime.base import (
    Encoded,
    EncoderWeights,
    Floats,
    SlideReadout,
)
from napari_tsor.prostate.inference.trim_glass import CELLS, SHAPES
from napari_tsor.slides.source import Rgb
from napari_tsor.slides.stain import Mask
from napari_tsor.slides.tissue import MASK_SIDE
from napari_tsor.storage import cache_dir, replacing_files, sha256_of

# Importing openvino reports a usage event, unless it finds its telemetry package missing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino  # noqa: E402

_GRAPH_VERSION = 2  # raise it when tsor/encoder.py or readout.py changes what is computed
# Left to itself OpenVINO picks bf16, which moves probabilities by more than the 0.02 allowed.
_FP32 = {"INFERENCE_PRECISION_HINT": "f32"}


def _warm_up() -> None:
    """Make each kind of OpenVINO call once, on a toy network, before any threads can.

    Its bindings fill C++ statics at first use, and let go of the GIL while they do. A second
    thread then waits for the static while it holds the GIL, and both wait for ever.
    """
    source = openvino.op.Parameter(openvino.Type.f32, openvino.PartialShape([-1]))
    toy = openvino.Model([source.output(0)], [source]).clone()
    toy.reshape({0: [1]})
    request = openvino.Core().compile_model(toy, "CPU", _FP32).create_infer_request()
    request.get_input_tensor(0).data[0] = 0
    request.start_async()
    request.wait()
    request.get_output_tensor(0).data.copy()
    request.infer([np.zeros(1, np.float32)])


_warm_up()  # at import, which Python lets only one thread do


class ConversionError(Exception):
    """OpenVINO cannot express this network."""


class OpenVinoEncoder:
    """The encoder, compiled for each shape of patch, with a patch running on each core."""

    name = "cpu fp32 (OpenVINO)"

    def __init__(self, weights: EncoderWeights, listener: Listener) -> None:
        self.card = card = weights.card

        def convert() -> Any:
            listener(Progress("Preparing the model for this computer (first use only)"))
            from napari_tsor.prostate.inference.runtime.with_torch import load_encoder

            patch = np.zeros((1, card.patch_px, card.patch_px, 3), np.uint8)
            mask = np.ones((1, MASK_SIDE, MASK_SIDE), np.uint8)
            return _convert(load_encoder(weights), [patch, mask], [(1, -1, -1, 3), (1, -1, -1)])

        graph = _cached(card.model_dump_json(), convert)
        # One patch per core at a time stays in that core's cache, and beats any batch.
        streams = min(32, openvino.Core().get_property("CPU", "RANGE_FOR_STREAMS")[1])
        self._depth = 2 * streams

        def compile_for(shape: tuple[int, int]) -> tuple[tuple[int, ...], Any]:
            # A graph that takes any size runs half as long again.
            pixels, mask = ([side * cells // CELLS for cells in shape] for side in sides)
            fixed = graph.clone()
            fixed.reshape({0: [1, *pixels, 3], 1: [1, *mask]})
            options = {**_FP32, "NUM_STREAMS": streams, "ENABLE_CPU_PINNING": False}
            return (*pixels, 3), openvino.Core().compile_model(fixed, "CPU", options)

        sides = (card.patch_px, MASK_SIDE)
        try:
            with ThreadPoolExecutor(streams) as pool:
                self._compiled = dict(pool.map(compile_for, SHAPES if card.trim else SHAPES[-1:]))
        except RuntimeError as error:
            raise ConversionError(str(error)[:200]) from error
        self._idle: dict[tuple[int, ...], list[Any]] = {shape: [] for shape in self._compiled}

    def __call__(self, patches: Iterable[tuple[Rgb, Mask]]) -> Iterator[Encoded]:
        running: deque[tuple[Any, list[Any]]] = deque()
        try:
            for patch, mask in patches:
                if len(running) == self._depth:
                    yield _collect(*running.popleft())
                idle = self._idle[patch.shape]
                try:  # other threads take from the same list
                    request = idle.pop()
                except IndexError:
                    request = self._compiled[patch.shape].create_infer_request()
                request.get_input_tensor(0).data[0] = patch
                request.get_input_tensor(1).data[0] = mask
                request.start_async()
                running.append((request, idle))
            while running:
                yield _collect(*running.popleft())
        finally:
            for request, _ in running:
                request.wait()


def _collect(request: Any, idle: list[Any]) -> Encoded:
    request.wait()
    encoded = Encoded(*(request.get_output_tensor(index).data[0].copy() for index in (0, 1)))
    idle.append(request)
    return encoded


def compile_readout(file: Path, sha256: str) -> SlideReadout:
    """Return a model's heads as a compiled function."""

    def convert() -> Any:
        from napari_tsor.prostate.inference.runtime.with_torch import load_readout

        readout = load_readout(file)
        size = readout.embedding_size
        examples = [np.ones((3, size), np.float32), np.ones(3, np.float32)]
        return _convert(readout, examples, [(-1, size), (-1,)])

    compiled = openvino.Core().compile_model(
        _cached(sha256, convert), "CPU", {**_FP32, "INFERENCE_NUM_THREADS": 1}
    )

    def read(embeddings: Floats, shares: Floats) -> tuple[Floats, Floats, float]:
        outputs = compiled.create_infer_request().infer([embeddings, shares])
        return outputs[0], outputs[1], float(outputs[2])

    return read


def _convert(module: Any, examples: list[Any], shapes: list[tuple[int, ...]]) -> Any:
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):  # torch's tracer is talkative
            return openvino.convert_model(
                module,
                example_input=tuple(map(torch.from_numpy, examples)),
                input=[openvino.PartialShape(list(shape)) for shape in shapes],
            )
    except Exception as error:  # the converter raises anything
        raise ConversionError(str(error)[:200]) from error


def _cached(identity: str, convert: Callable[[], Any]) -> Any:
    """Return the converted graph from the cache, converting and storing it if it is not there."""
    key = f"{identity} {_GRAPH_VERSION} {__version__} {openvino.get_version()}"
    folder = cache_dir() / "networks" / hashlib.sha256(key.encode()).hexdigest()[:32]
    graph = _read(folder)
    if graph is not None:
        return graph
    graph = convert()
    # A full or read-only cache costs time at the next start, and nothing else.
    with suppress(OSError, RuntimeError), replacing_files(folder, "network") as draft:
        openvino.save_model(graph, draft / "network.xml", compress_to_fp16=False)
        (draft / "sha256").write_text(_checksums(draft))
    # Saving changes the last digits, and a first run should match the later ones.
    return _read(folder) or graph


def _read(folder: Path) -> Any:
    """Return the cached graph, or None if it is absent or damaged."""
    with suppress(OSError, ValueError, RuntimeError):
        if (folder / "sha256").read_text() == _checksums(folder):
            return openvino.Core().read_model(folder / "network.xml")
    return None


def _checksums(folder: Path) -> str:
    return " ".join(sha256_of(folder / name) for name in ("network.xml", "network.bin"))
