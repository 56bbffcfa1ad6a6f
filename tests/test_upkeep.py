import ast
import os
import re
from pathlib import Path

import pytest
from support import tsor
from typer.testing import CliRunner

import napari_tsor
from napari_tsor.caches import list_caches
from napari_tsor.cli.commands import app
from napari_tsor.cli.doctor import machine, packages

SOURCE = {path: path.read_text("utf-8") for path in Path(napari_tsor.__path__[0]).rglob("*.py")}


def test_the_doctor_survives_broken_libraries_and_names_each(tmp_path, monkeypatch):
    (tmp_path / "timm.py").write_text("raise OSError('Error loading c10.dll')")
    (tmp_path / "openslide.py").write_text("import os; os._exit(139)")
    (tmp_path / "data").write_text("in the way")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("TSOR_HOME", str(tmp_path))
    monkeypatch.setenv("QT_QPA_PLATFORM", "absent")
    monkeypatch.setenv("WAYLAND_DISPLAY", "absent")
    done = tsor("doctor")
    assert done.returncode == 1
    for expected in (
        r"FAULT PyTorch: OSError: Error loading c10.dll\n +Install torch",
        r"FAULT Slide readers: it crashed \(exit status 139\)\n.* pip install .*openslide-bin",
        r"FAULT Data folder: .* cannot be written .*\n +Set TSOR_HOME",
        r"FAULT Window: ",
        r"ok +Packages: napari ",
        r"ok +Plugin: ",
        r"ok +Cache folder: ",
    ):
        assert re.search(expected, done.stdout), done.stdout


@pytest.mark.parametrize(
    ("versions", "state", "words"),
    [
        ({"pyqt5": "5.15.11", "napari": "0.9.2"}, "ok", "PyQt5 5.15.11"),
        ({"pyqt6": "6.9.1", "napari": "0.10.0"}, "ok", "PyQt6 6.9.1"),
        ({"napari": "0.9.2"}, "FAULT", "not installed"),
        ({"pyqt5": "5.15.11", "pyqt6": "6.9.1"}, "FAULT", "uninstall PyQt6"),
        ({"pyqt5": "5.15.13", "napari": "0.9.2"}, "FAULT", "PyQt5==5.15.11"),
        ({"pyqt5": "5.15.11", "napari": "0.10.0rc1"}, "FAULT", "does not run on PyQt5"),
    ],
)
def test_the_doctor_knows_which_qt_works(versions, state, words):
    assert (finding := packages.qt(versions)).state == state
    assert words in str(finding)


def test_the_doctor_finds_missing_old_and_clashing_packages(monkeypatch):
    versions = {"zarr": "2.18.0", "torch": "2.9.0+cpu", "opencv-python": "4.10.0"}
    wanted = ["zarr>=3.1,<4", "torch>=2.6", "dask[array]>=2025.1", 'mypy; extra == "test"']
    old, missing = packages.requirements(versions, wanted)
    assert (old.subject, missing.subject, missing.detail) == ("zarr", "dask", "missing")
    monkeypatch.setattr("sys.platform", "linux")
    assert "uninstall opencv-python" in packages.opencv(versions).remedy
    assert packages.opencv({"opencv-python-headless": "4.10.0"}).state == "ok"


@pytest.mark.parametrize(
    ("gpus", "cuda", "words"),
    [([], None, "for the CPU alone"), ([], "13.0", "Update the NVIDIA"), (["T4"], "13.0", "T4")],
)
def test_the_doctor_explains_an_unused_gpu(gpus, cuda, words, monkeypatch):
    monkeypatch.setattr(machine, "_facts", lambda _: {"gpus": gpus, "cuda": cuda, "version": "2"})
    monkeypatch.setattr("shutil.which", lambda name: name)
    assert words in str(machine.torch_and_gpu())


def test_clearing_takes_the_caches_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("TSOR_HOME", str(tmp_path))
    slide, model = "a" * 32, "b" * 16
    ours = [f"cache/patches/{slide}-{model[:12]}.zarr.zip"]
    ours += [f"cache/embeddings/{model}/{slide}-0.5-0.5-0.safetensors"]
    kept = ["cache/mine/notes.txt", "data/settings.json", "cache/patches/mine.zarr.zip"]
    kept += [f"cache/embeddings/{model}/notes.txt", "cache/worklist/tsor-reviews.sqlite"]
    kept += ["data/demo/slides/tsor-reviews.sqlite", "data/demo/slides/patient.tiff"]
    for name in (*kept, *ours, "data/demo/model/card.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(bytes(300_000))

    def cache(*words):
        return CliRunner().invoke(app, ["cache", *words]).output

    assert re.search(r"embeddings +0.3 MB", cache())
    assert "no cache named '..'" in cache("--clear", "patches", "..")
    assert cache("--clear") == "Freed 0.6 MB.\n"
    assert cache("--clear", "demo") == "Freed 0.3 MB.\n"
    left = (file.relative_to(tmp_path).as_posix() for file in tmp_path.rglob("*.*"))
    assert sorted(left) == sorted(kept)


def test_every_file_that_a_job_caches_is_known_as_the_products(demo, paper_run):
    seen = set()
    for cache in list_caches():
        # Other test processes may be writing.
        written = {file for file in cache.folder.rglob("*") if file.is_file()}
        strangers = {file.name for file in written - set(cache.files()) if file.exists()}
        assert strangers <= {"lock", "preparing", "tsor-reviews.sqlite"}
        seen |= {cache.name for _ in written}
    assert seen >= {"patches", "embeddings", "sections", "networks", "checksums", "demo"}


def test_every_cache_in_the_source_can_be_seen_and_cleared():
    pattern = r'cache_dir\(\)(?:\.absolute\(\))? / "([^"]+)"'
    used = {name for text in SOURCE.values() for name in re.findall(pattern, text)}
    assert used == {cache.name for cache in list_caches()} - {"demo"}


def test_the_source_forks_nothing_and_uses_nothing_that_windows_lacks():
    lacking = re.compile(
        r"(fcntl|grp|pty|pwd|resource|termios|tty)(\..*)?"
        r"|os\.(fork|killpg|setsid|nice|get(e?[ug]id|pg.*|loadavg)|sched_.*|p(read|write)|chown"
        r"|statvfs|sysconf|uname|mkfifo|symlink|wait\d?|O_(DIRECTORY|NONBLOCK))"
        r"|signal\.(SIG(KILL|ALRM|HUP|USR\d|STOP|CHLD|PIPE)|alarm)"
        r"|multiprocessing\.(Pool|Process|get_context)|.*\.ProcessPoolExecutor|preexec_fn"
    )
    names = set()
    for node in (node for text in SOURCE.values() for node in ast.walk(ast.parse(text))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            names.add(f"{node.value.id}.{node.attr}")
        elif isinstance(node, ast.keyword):
            names.add(str(node.arg))
    assert "os.fsync" in names
    assert not list(filter(lacking.fullmatch, names))
