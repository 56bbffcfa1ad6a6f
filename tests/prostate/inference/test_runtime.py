import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import FIXTURES, noise, python

from napari_tsor import Notice, TsorError, read_card
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.inference import loaded_model as grader_module
from napari_tsor.prostate.inference.loaded_model import LoadedModel
from napari_tsor.prostate.inference.runtime import devices, with_openvino
from napari_tsor.prostate.inference.runtime.base import Encoded, EncoderWeights
from napari_tsor.prostate.inference.runtime.with_torch import TorchEncoder
from napari_tsor.prostate.inference.warm_model import WarmModel

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an Apple GPU")
SMALL_MODEL = FIXTURES / "model-format-1"
SMALL_SLIDE = SMALL_MODEL / "synthetic.tiff"
PATCHES = [(noise(64, 160, seed), np.ones((16, 40), bool)) for seed in range(11)]


@pytest.fixture
def weights(demo):
    return EncoderWeights(read_card(demo.model).encoder, demo.model / "encoder.safetensors")


@pytest.mark.parametrize(
    ("device", "full_precision", "runtime", "tolerance"),
    [
        ("cpu", False, "cpu fp32 (OpenVINO)", 1e-3),
        pytest.param("cuda", False, "cuda fp16 (torch)", 0.02, marks=needs_cuda),
        pytest.param("cuda", True, "cuda fp32 (torch)", 1e-3, marks=needs_cuda),
        pytest.param("mps", False, "mps fp32 (torch)", 1e-3, marks=needs_mps),
    ],
)
def test_fast_paths_agree_with_eager_fp32(demo, device, full_precision, runtime, tolerance):
    fast = LoadedModel(demo.model, device, full_precision=full_precision)
    reference = LoadedModel.reference(demo.model)
    for path in sorted(demo.slide.parent.iterdir())[:: 1 if device == "cuda" else 4]:
        result, exact = (grader.grade(path, JobConfig()) for grader in (fast, reference))
        assert result.runtime == runtime
        assert result.probabilities == pytest.approx(exact.probabilities, abs=tolerance)
        assert result.attention.weights == pytest.approx(exact.attention.weights, abs=tolerance)


def test_both_runtimes_return_the_spatial_features(weights):
    for encoder in (devices.open_encoder(weights, "cpu"), TorchEncoder(weights, "cpu")):
        (encoded,) = encoder(PATCHES[:1])
        assert encoded.features.shape == (424 + 1280, 2, 5)
        assert encoded.embedding == pytest.approx(encoded.features.mean(axis=(1, 2)), abs=1e-4)


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory")],
)
def test_the_batch_shrinks_until_it_fits(weights, error):
    encoder = TorchEncoder(weights, "cpu")
    expected = np.stack([encoded.embedding for encoded in encoder(PATCHES)])
    room = 3

    def limit_memory(_, inputs):
        if len(inputs[0]) > room:
            raise error

    encoder.network.register_forward_pre_hook(limit_memory)
    encoder.batch_size = 64
    embeddings = np.stack([encoded.embedding for encoded in encoder(PATCHES)])
    assert np.abs(embeddings - expected).max() < 1e-3
    assert encoder.batch_size <= 3
    room = 0
    with pytest.raises(TsorError, match="choose the CPU"):
        list(encoder(PATCHES))


@needs_cuda
def test_the_batch_shrinks_on_a_full_gpu(weights):
    encoder = TorchEncoder(weights, "cuda:0", half=True)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 200e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        encoded = list(encoder([(noise(256, 256), np.ones((64, 64), bool))] * 128))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(encoded) == 128
    assert encoder.batch_size < 128


@pytest.mark.parametrize(
    ("gpus", "mps", "wanted", "chosen"),
    [
        (2, False, "auto", "cuda:0"),
        (2, False, "cuda:1", "cuda:1"),
        (2, False, "cpu", "cpu"),
        (0, True, "auto", "mps"),
        (0, False, "auto", "cpu"),
    ],
)
def test_the_best_device_is_chosen_unless_overridden(monkeypatch, gpus, mps, wanted, chosen):
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert devices.choose_device(wanted) == chosen
    with pytest.raises(TsorError, match="no 'cuda:7' device"):
        devices.choose_device("cuda:7")


@pytest.mark.parametrize(("drift", "half"), [(0.004, True), (0.03, False), (None, False)])
def test_half_precision_is_allowed_only_where_it_held(demo, monkeypatch, drift, half):
    card = read_card(demo.model).model_copy(update={"half_precision_drift": drift})
    monkeypatch.setattr(grader_module, "check_files", lambda _: card)
    monkeypatch.setattr(grader_module, "open_encoder", lambda *_, **options: options["half"])
    assert LoadedModel(demo.model, "cpu").encoder is half


def test_an_overflow_is_redone_in_fp32(demo, phantom_file):
    grader = LoadedModel(demo.model, "cpu")
    expected = grader.grade(phantom_file, JobConfig())

    def overflowing(patches):
        return (
            Encoded(np.full(1280, np.inf, np.float32), np.full((424, 8, 8), np.nan, np.float32))
            for _ in patches
        )

    overflowing.card = grader.encoder.card
    grader.encoder = overflowing
    assert grader.grade(phantom_file, JobConfig()) == expected


def test_torch_takes_over_from_a_failed_conversion(demo, phantom_file, monkeypatch):
    expected = LoadedModel(demo.model, "cpu").grade(phantom_file, JobConfig())

    def fail(*_):
        raise with_openvino.ConversionError("unknown operator")

    unshared = with_openvino.OpenVinoEncoder.__wrapped__
    monkeypatch.setattr(with_openvino, "OpenVinoEncoder", unshared)
    monkeypatch.setattr(with_openvino, "_cached", fail)
    events = []
    result = LoadedModel(demo.model, "cpu", listener=events.append).grade(phantom_file, JobConfig())
    assert result.runtime == "cpu fp32 (torch)"
    assert result.probabilities == pytest.approx(expected.probabilities, abs=1e-3)
    assert any(isinstance(event, Notice) and "slower" in event.text for event in events)


def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setattr(with_openvino, "OpenVinoEncoder", with_openvino.OpenVinoEncoder.__wrapped__)
    monkeypatch.setenv("TSOR_HOME", str(tmp_path))
    expected = LoadedModel(SMALL_MODEL, "cpu").grade(SMALL_SLIDE, JobConfig())
    assert expected.probabilities
    encoder, readout = tmp_path.glob("cache/networks/*/*.bin")
    for file in (encoder, readout):
        file.write_bytes(b"cut short")
    assert LoadedModel(SMALL_MODEL, "cpu").grade(SMALL_SLIDE, JobConfig()) == expected


def test_a_warm_model_is_loaded_once_and_freed_before_the_next():
    warm, loaded = WarmModel(), []

    def load():
        assert not any(earlier() for earlier in loaded)
        time.sleep(0.05)  # for the other threads to arrive
        model = torch.nn.Identity()
        loaded.append(weakref.ref(model))
        return model

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: id(warm.get("a", load)), range(4)))) == 1
    warm.get("b", load)
    assert len(loaded) == 2
    warm.release()
    assert loaded[1]() is None


def test_a_first_grading_is_silent_and_later_ones_need_no_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("TSOR_HOME", str(tmp_path))
    monkeypatch.delenv("CI", raising=False)  # OpenVINO's telemetry keeps quiet by itself in CI
    program = """
import sys
attempts = []

def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "os.fork"):
        attempts.append(event)
        raise PermissionError(event)

sys.addaudithook(forbid)
import napari_tsor as tsor
(result,) = tsor.grade(tsor.GradeConfig(slides=[sys.argv[1]], model=sys.argv[2], device="cpu"))
telemetry = [name for name in sys.modules if name.startswith("openvino_telemetry.")]
print(result.runtime, attempts, telemetry, "torch" in sys.modules)
"""
    for needs_torch in (True, False):
        assert (
            python(program, SMALL_SLIDE, SMALL_MODEL) == f"cpu fp32 (OpenVINO) [] [] {needs_torch}"
        )


FIRST_TOUCH = """
import faulthandler, operator, threading
from napari_tsor.prostate.inference.runtime.with_openvino import openvino

faulthandler.dump_traceback_later(20, exit=True)
source = openvino.op.Parameter(openvino.Type.f32, openvino.PartialShape([1]))
network = openvino.Core().compile_model(openvino.Model([source.output(0)], [source]), "CPU")
together = threading.Barrier(8)

def touch(tensor):
    together.wait()
    # The sum holds the GIL until another thread demands it, which then gets it inside `data`.
    list(map(operator.call, [sum, operator.attrgetter("data")], [range(3_000_000), tensor]))

tensors = [network.create_infer_request().get_input_tensor(0) for _ in range(8)]
threads = [threading.Thread(target=touch, args=[tensor]) for tensor in tensors]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print("done")
"""


def test_threads_that_first_touch_openvino_together_do_not_deadlock():
    assert python(FIRST_TOUCH) == "done"
