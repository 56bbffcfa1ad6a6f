import os
from pathlib import Path

import pytest
from hypothesis import settings
from support import tsor

import napari_tsor

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """Keeps the tests out of the user's own demo, settings and caches."""
    folder = os.environ.get("TSOR_TEST_HOME") or str(tmp_path_factory.mktemp("home"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TSOR_HOME", folder)
        patch.setenv("PYTHONUTF8", "1")
        yield Path(folder)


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
    mosaics, run = real_data / "prostate/mosaics", home / "mosaics"
    if not (run / "model").exists():
        labels = mosaics / "labels.csv"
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
