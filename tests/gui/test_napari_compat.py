import ast
import builtins
import sys

import napari
import pytest
from napari.utils._proxies import PublicOnlyProxy
from support import ROOT, noise, write_slide

from napari_tsor.gui import napari_compat
from napari_tsor.gui.launch import run_window
from napari_tsor.gui.parts import open_dock

PRIVATE_NAMES = [
    "__wrapped__",
    "_qt_window",
    "_qt_viewer",
    "_qt_open",
    "napari._qt",
    "napari.utils.action_manager",
]
PUBLIC_MODULES = {
    "napari",
    "napari.layers",
    "napari.settings",
    "napari.utils",
    "napari.utils.notifications",
    "napari.utils.theme",
    "napari.viewer",
}


def private_names(tree):
    """Yield the private names that a module takes from outside itself."""
    nodes = list(ast.walk(tree))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.attr for node in attributes if ast.unparse(node.value) == "self"}
    used = {node.attr for node in attributes}
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("attr"):
            used |= {one.value for one in node.args[1:2] if isinstance(one, ast.Constant)}
        elif isinstance(node, ast.Import):
            yield from private_modules(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from private_modules([node.module])
            used |= {alias.name for alias in node.names}
    for name in used - own:
        if name == "__wrapped__" or (name.startswith("_") and not name.endswith("__")):
            yield name


def private_modules(names):
    return {name for name in names if name.split(".")[0] == "napari"} - PUBLIC_MODULES


def test_private_names_are_used_in_one_file_alone():
    found = {
        path.name: names
        for path in (ROOT / "napari_tsor/gui").rglob("*.py")
        if (names := set(private_names(ast.parse(path.read_bytes()))))
    }
    assert found == {"napari_compat.py": set(PRIVATE_NAMES)}


def rename(name, viewer, monkeypatch):
    """Hide a name from the plugin and not from napari. Return the list of refused attempts."""
    attempts = []

    def refuse(wanted, error):
        if wanted == name and sys._getframe(2).f_globals["__name__"].startswith("napari_tsor"):
            attempts.append(name)
            raise error(name)

    def import_module(module, *rest, original=builtins.__import__, **options):
        refuse(module, ImportError)
        return original(module, *rest, **options)

    if name.startswith("napari."):
        monkeypatch.setattr(builtins, "__import__", import_module)
        return attempts
    owners = (viewer.window, viewer.window._qt_window, viewer.window._qt_viewer)
    for kind in (PublicOnlyProxy,) if name == "__wrapped__" else map(type, owners):

        def get(self, attribute, original=kind.__getattribute__):
            refuse(attribute, AttributeError)
            return original(self, attribute)

        monkeypatch.setattr(kind, "__getattribute__", get)
    return attempts


@pytest.mark.parametrize("name", PRIVATE_NAMES)
def test_the_window_opens_without_a_private_name(name, viewer, own_home, tmp_path, monkeypatch):
    slide = write_slide(tmp_path / "a.tiff", noise(64, 64), factors=[1])
    with monkeypatch.context() as patch:
        patch.setattr(napari, "Viewer", lambda **_: viewer)
        patch.setattr(napari, "run", lambda: None)
        patch.setattr("gc.freeze", lambda: None)
        attempts = rename(name, viewer, patch)
        run_window([slide], None)
        risk = open_dock(viewer, "CRC risk")
        napari_compat.rebind_action("napari:reset_view", ["Control-R"])
        is_by_script = napari_compat.is_closed_by_script(risk.window())
    assert attempts
    assert (risk.isVisible(), is_by_script) == (True, False)
    assert open_dock(viewer, "Grade biopsy").slide.layer.name == "a"
