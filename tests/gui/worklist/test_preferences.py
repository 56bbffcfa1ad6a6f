import json
import shutil
from pathlib import Path

import pytest
from made_up import MODEL

from napari_tsor.gui.preferences import Preferences, load_preferences, save_preferences
from napari_tsor.storage import data_dir

SAVED = Preferences(
    model="/lab/run/model", run="/lab/run", source="/lab/slides", reviewer="Zoë", blind=True
)


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TSOR_HOME", str(tmp_path))


@pytest.mark.parametrize("version", [1, 2])
def test_stored_settings_carry_over(version):
    shutil.copytree(MODEL.parent / f"preferences-format-{version}", data_dir())
    assert load_preferences() == SAVED
    save_preferences(blind=False)
    save_preferences(model=Path("/other"))
    assert load_preferences() == SAVED.model_copy(update={"blind": False, "model": Path("/other")})


@pytest.mark.parametrize("content", [None, b"{", b"[]"])
def test_the_name_and_blind_mode_carry_over_without_a_chosen_model(content):
    shutil.copytree(MODEL.parent / "preferences-format-1", data_dir())
    file = data_dir() / "settings.json"
    file.unlink()
    if content:
        file.write_bytes(content)
    assert load_preferences() == SAVED.model_copy(update={"model": None})


def test_a_newer_releases_settings_are_kept():
    save_preferences(format_version=3, theme="dark")
    save_preferences(blind=True)
    stored = json.loads((data_dir() / "settings.json").read_bytes())
    assert (stored["format_version"], stored["theme"], stored["blind"]) == (3, "dark", True)
