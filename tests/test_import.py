"""Importing the package leaves the host process as it was."""

import ast
import os

import pytest
from support import ROOT, python

from napari_tsor.own_process import NO_SPINNING, prepare_process

MAY_ACT_ON_IMPORT = {
    "cli/__main__.py": "It is the program.",
    "cli/commands.py": "It assembles its own commands.",
    "prostate/inference/runtime/with_openvino.py": "It keeps OpenVINO from sending telemetry.",
}


def acts(statement):
    """Return whether a statement at the top of a module does more than define a name."""
    if isinstance(statement, ast.Expr):
        return not isinstance(statement.value, ast.Constant)
    if isinstance(statement, ast.Assign):
        return any(isinstance(one, ast.Attribute | ast.Subscript) for one in statement.targets)
    if isinstance(statement, ast.If) and "__main__" not in ast.unparse(statement.test):
        return any(map(acts, statement.body + statement.orelse))
    return isinstance(statement, ast.AugAssign | ast.For | ast.With | ast.Try)


def test_modules_only_define_names():
    package = ROOT / "napari_tsor"
    acting = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if any(map(acts, ast.parse(path.read_bytes()).body))
    }
    assert acting <= set(MAY_ACT_ON_IMPORT)


@pytest.fixture
def unset(monkeypatch):
    for name in NO_SPINNING:
        monkeypatch.setenv(name, "")  # so that whatever a test sets is undone
        monkeypatch.delenv(name)


def test_importing_leaves_the_environment_alone(unset):
    code = """import os
before = dict(os.environ)
import napari_tsor
print(dict(os.environ.items() ^ before.items()))"""
    assert python(code) == "{}"


@pytest.mark.parametrize("program", ["cli", "jobs.serve", "jobs.detached"])
def test_the_products_own_processes_stop_pytorch_from_spinning(program, unset):
    """Each program is ended as it begins its work: here, by reading its arguments or a file."""
    code = """import os, runpy, sys
def report(*_):
    print(os.environ["GOMP_SPINCOUNT"], os.environ["KMP_BLOCKTIME"], "torch" in sys.modules)
    sys.stdout.flush()
    os._exit(0)
class Arguments(list):
    def __getitem__(self, place):
        return report() if place else "tsor"
program, sys.argv, os.dup = sys.argv[1], Arguments(["tsor"]), report
runpy.run_module(f"napari_tsor.{program}", run_name="__main__")"""
    assert python(code, program) == "3000 0 False"


def test_the_users_own_setting_is_kept(unset, monkeypatch):
    monkeypatch.setenv("GOMP_SPINCOUNT", "7")
    prepare_process()
    assert (os.environ["GOMP_SPINCOUNT"], os.environ["KMP_BLOCKTIME"]) == ("7", "0")


def test_only_the_products_own_window_freezes_the_garbage_collector():
    files = (ROOT / "napari_tsor").rglob("*.py")
    assert [path.name for path in files if b"gc.freeze(" in path.read_bytes()] == ["launch.py"]
