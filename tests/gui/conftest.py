import os
import sys

import pytest

# Fixtures train in this process, and torch's LLVM crashes if it loads after OpenGL's own.
import timm  # noqa: F401

from napari_tsor.storage import data_dir


def pytest_runtest_setup():
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        pytest.skip("needs a screen; `python3 resources/install.py test` provides a virtual one")


@pytest.fixture
def viewer(make_napari_viewer):
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 768)
    return viewer


@pytest.fixture
def panel(viewer):
    """The widget, opened as the Plugins menu opens it."""
    (data_dir() / "settings.json").unlink(missing_ok=True)
    _, widget = viewer.window.add_plugin_dock_widget("napari-tsor", "Grade biopsy")
    yield widget
    widget.grading.worker.close()
    widget.demo_job.worker.close()


@pytest.fixture
def press_grade(panel, qtbot):
    def press():
        with qtbot.waitSignal(panel.grading.finished, timeout=120_000) as signal:
            panel.grade_button.click()
        return signal.args[0].result

    return press
