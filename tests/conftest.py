import functools
import os
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings
from support import shorten_training, tiny_encoder, tsor, write_slide

import napari_tsor
from napari_tsor import make_phantom, write_phantom
from napari_tsor.own_process import prepare_process
from napari_tsor.progress import ignore
from napari_tsor.prostate.inference.runtime import with_openvino

prepare_process()  # test processes train side by side, and must not spin
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share fixtures, and the window tests a screen and the panels' settings."""
    for item in items:
        group = "gui" if item.path.is_relative_to(Path(__file__).parent / "gui") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """Keeps the tests out of the user's own demo, settings and caches."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = os.environ.get("TSOR_TEST_HOME") or str(shared / "home")
    Path(folder).mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TSOR_HOME", folder)
        patch.setenv("PYTHONUTF8", "1")
        yield Path(folder)


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    """Reviews follow a slide's content, so their tests must not share a computer."""
    monkeypatch.setenv("TSOR_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session", autouse=True)
def network_log(tmp_path_factory):
    """Every process that a test starts is cut off from the network, and can import `support`."""
    tests, log = Path(__file__).parent, tmp_path_factory.mktemp("guard") / "network.log"
    log.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", f"{tests / 'guard'}{os.pathsep}{tests}", prepend=os.pathsep)
        patch.setenv("GUARD_LOG", str(log))
        yield log


@pytest.fixture(autouse=True)
def no_process_tried_the_network(network_log):
    yield
    if attempts := network_log.read_text("utf-8"):
        network_log.write_text("")
        pytest.fail(f"A process tried to use the network:\n{attempts}")


@pytest.fixture(scope="session", autouse=True)
def shared_encoders():
    """Compiles an encoder once for the tests that use it, unless they have a cache of their own."""
    compile_encoder = with_openvino.OpenVinoEncoder

    @functools.lru_cache(maxsize=6)
    def slot_for(card, home):
        return []

    def shared(weights, listener):
        slot = slot_for(weights.card.model_dump_json(), os.environ.get("TSOR_HOME"))
        if not slot:
            slot.append(compile_encoder(weights, listener))
        return slot[0]

    shared.__wrapped__ = compile_encoder
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(with_openvino, "OpenVinoEncoder", shared)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real slides and tables beside the checkout, which users do not have."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def panda_slide(real_data):
    return real_data / "prostate/biopsies/006f6aa35a78965c92fffd1fbd53a058.tiff"


@pytest.fixture(scope="session")
def mosaic_model(real_data, home):
    """What `tsor train` makes of real tissue, with its default settings."""
    from napari_tsor.prostate.training.pretrained import pretrained_encoder  # imports torch

    mosaics, run = real_data / "prostate/mosaics", home / "mosaics"
    with FileLock(home / "training-mosaics"):
        if not (run / "model").exists():
            labels = mosaics / "labels.csv"
            # The one download, which the command itself would be refused.
            pretrained_encoder(napari_tsor.TrainConfig(slides=mosaics, out=run), ignore)
            done = tsor("train", "--slides", mosaics / "slides", "--labels", labels, "--out", run)
            assert done.returncode == 0, done.stderr
    return run / "model"


@pytest.fixture(scope="session")
def demo():
    return napari_tsor.prepare_demo()


@pytest.fixture(scope="session")
def phantom():
    return napari_tsor.make_phantom(4, 5000, length_mm=4)


@pytest.fixture(scope="session")
def phantom_file(phantom, tmp_path_factory):
    path = tmp_path_factory.mktemp("phantom") / "core [é] 1.tiff"
    napari_tsor.write_phantom(phantom, path)
    return path


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """Twelve phantoms of grades 0 and 4, two more for testing, and three faulty rows."""
    folder = tmp_path_factory.mktemp("lab")
    rows = ["Slide;Gleason;ISUP;Patient;Split"]
    for seed in range(14):
        isup = 4 * (seed % 2)
        write_phantom(make_phantom(isup, seed, length_mm=1.5), folder / f"slides/s{seed}.tiff")
        rows.append(f"s{seed};;{isup};p{seed // 2};{'test' if seed >= 12 else 'train'}")
    write_slide(folder / "slides/blank.tiff", np.full((512, 512, 3), 255, np.uint8))
    write_phantom(make_phantom(2, 99, length_mm=1), folder / "slides/odd.tiff")
    rows += ["gone;3+3;1;p20;train", "odd;4+3;2;p21;train", "blank;3+3;1;p22;train"]
    (folder / "labels.csv").write_text("\n".join(rows))
    encoder = tiny_encoder(folder / "tiny.safetensors")
    return {"slides": folder / "slides", "labels": folder / "labels.csv", "views": 2, **encoder}


@pytest.fixture(scope="session")
def coarse_lab(lab):
    """The same at half the resolution, which gives a third of the patches."""
    return {**lab, "encoder_mpp": 3.88}


@pytest.fixture
def short_head_fitting(monkeypatch):
    shorten_training(monkeypatch.setattr)


@pytest.fixture(scope="session")
def short_paper(coarse_lab):
    """The paper preset, cut down to seconds."""
    return {**coarse_lab, "preset": "paper", "epochs": 2, "batch_size": 4, "patches_per_class": 4}


@pytest.fixture(scope="session")
def paper_run(short_paper, tmp_path_factory):
    """All three modules as a chain, and the evaluation."""
    run = tmp_path_factory.mktemp("run") / "chain [é]"
    with pytest.MonkeyPatch.context() as patch:
        shorten_training(patch.setattr)
        napari_tsor.train(napari_tsor.TrainConfig(**short_paper, out=run, evaluate=True))
    return run
