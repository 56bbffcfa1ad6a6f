import gc
import os
import sys

import pytest

# Fixtures train in this process, and torch's LLVM crashes if it loads after OpenGL's own.
import timm  # noqa: F401

from napari_tsor.jobs.worker import Worker
from napari_tsor.storage import data_dir


def pytest_runtest_setup():
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        pytest.skip("needs a screen; `python3 resources/install.py test` provides a virtual one")


@pytest.fixture
def viewer(make_napari_viewer):
    # napari's fixture collects garbage after each test, which is slow with PyTorch's objects about.
    gc.collect()
    gc.freeze()
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 768)
    return viewer


@pytest.fixture(scope="session")
def warm_worker():
    worker = Worker()
    yield worker
    worker.close()


@pytest.fixture
def share_worker(warm_worker):
    """Makes job runners use one process for all the tests, which then loads each library once."""
    sharing = []

    def share(*runners):
        for runner in runners:
            runner.worker.close()
            runner.worker = warm_worker
            sharing.append(runner)

    yield share
    for runner in sharing:
        runner.cancel()


@pytest.fixture
def panel(viewer, share_worker):
    """The widget, opened as the Plugins menu opens it."""
    (data_dir() / "settings.json").unlink(missing_ok=True)
    _, widget = viewer.window.add_plugin_dock_widget("napari-tsor", "Grade biopsy")
    share_worker(widget.grading)
    return widget


@pytest.fixture
def press_grade(panel, qtbot):
    def press():
        with qtbot.waitSignal(panel.grading.finished, timeout=120_000) as signal:
            panel.grade_button.click()
        return signal.args[0].result

    return press
