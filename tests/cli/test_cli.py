import json
import re

import numpy as np
import pytest
from support import python, read_rows, tsor, write_slide
from typer.testing import CliRunner

import napari_tsor
from napari_tsor.cli.commands import app
from napari_tsor.cli.doctor import machine


def run(*arguments):
    """Run a command in this process, which is far quicker than starting one."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_starting_up_loads_nothing_heavy():
    program = """
import sys, napari_tsor
print("numpy" in sys.modules)
import contextlib, io, napari_tsor.cli
for sys.argv[1:] in (["--help"], ["grade", "--help"], ["train", "--help"], ["crc", "--help"]):
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(shown := io.StringIO()):
        napari_tsor.cli.main()
    assert "Usage" in shown.getvalue()
print([name for name in ("torch", "sklearn", "napari", "numpy") if name in sys.modules])

# All that napari can load of the plugin: its reader, its sample and every widget.
import npe2, pkgutil
(plugins := npe2.PluginManager.instance()).discover()
commands = plugins.get_manifest("napari-tsor").contributions.commands
assert all(pkgutil.resolve_name(one.python_name) for one in commands) and len(commands) > 5
print([name for name in ("torch", "sklearn", "distributed") if name in sys.modules])
"""
    assert python(program).split() == ["False", "[]", "[]"]


def test_every_public_name_loads():
    names = [name for name in dir(napari_tsor) if name != "__version__"]
    assert [getattr(napari_tsor, name).__name__ for name in names] == names


def test_the_doctor_finds_the_cpu_runtime():
    finding = machine.cpu_runtime()
    assert finding.state == "ok", finding.detail


def test_info(phantom, phantom_file):
    facts = json.loads(run("info", phantom_file, "--json").stdout)
    assert (facts["height"], facts["width"]) == phantom.image.shape[:2]
    assert (facts["mpp"], len(facts["levels"]), facts["synthetic"]) == (
        pytest.approx(1.94),
        3,
        True,
    )
    assert "1.94 µm" in run("info", phantom_file).stdout


def test_grade_writes_a_row_for_each_slide_and_exits_1_only_on_failure(
    demo, phantom_file, tmp_path
):
    blank = write_slide(tmp_path / "blank.tiff", np.full((600, 600, 3), 250, np.uint8))
    (broken := tmp_path / "broken.svs").write_text("not a slide")
    options = ("--model", demo.model, "--out", tmp_path / "out")
    assert run("grade", phantom_file, blank, *options).exit_code == 0

    done = tsor("grade", broken, phantom_file, blank, *options, "--overwrite")
    assert done.returncode == 1
    assert "SYNTHETIC" in done.stdout
    failed, good, refused = read_rows(tmp_path / "out/grades.csv")
    assert (failed["status"], failed["isup"], failed["p_cancer"]) == ("failed", "", "")
    assert (refused["status"], refused["isup"]) == ("refused", "")
    assert "blank" in refused["reason"]
    (result,) = napari_tsor.grade(napari_tsor.GradeConfig(slides=[phantom_file], model=demo.model))
    assert (good["slide"], good["isup"]) == ("core [é] 1", str(result.isup))
    probabilities = [float(good[f"p_isup{grade}"]) for grade in range(6)]
    assert probabilities == pytest.approx(result.probabilities, abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("info absent.svs", "Cannot open absent.svs"),
        ("view absent.svs", "Cannot open absent.svs"),
        ("view --evaluation absent", "absent holds no evaluation"),
        ("resume absent", "absent is not a training run"),
        ("stop absent", "Nothing is training"),
        ("train --slides . --out o", "needs a label table"),
        ("train --slides . --out o --epochs 3", "--epochs: this needs the preset paper or best"),
        ("grade a.svs --model absent --out o", "absent is not a model"),
        ("grade a.svs --model m --out o --mpp 500", "--mpp: "),
        ("grade a.svs --model m --out o --mpp nan", "--mpp: "),
        ("grade a.svs --model m --out o --force-mpp", "--force-mpp: it needs a pixel size"),
        ("grade a.svs --model m --out o --device tpu", "--device: 'tpu' is not one of"),
        ("train --slides . --labels absent.csv --out o --check", "absent.csv cannot be opened"),
    ],
)
def test_mistakes_get_one_plain_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if arguments.startswith("view"):  # it may load Qt
        done = tsor(*arguments.split())
        assert done.returncode == 2
    else:
        done = run(*arguments.split())
        assert done.exit_code == 2
    assert re.fullmatch(r"Error: .*\n", done.stderr)
    assert message in done.stderr
    assert list(tmp_path.iterdir()) == []
