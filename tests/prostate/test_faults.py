"""Kills, full disks, vanishing slides, damaged runs and the network."""

import errno
import os
import queue
import shutil
import socket
from pathlib import Path

import pytest
from support import FIXTURES, python, read_rows

from napari_tsor import GradeConfig, Progress, Run, TrainConfig, TsorError, grade, resume, train
from napari_tsor.jobs.messages import Failed, Finished
from napari_tsor.jobs.worker import Worker
from napari_tsor.prostate.outputs import slide_files
from napari_tsor.prostate.training.engine.checkpoint import TrainingState
from napari_tsor.prostate.training.module_record import read_record


def killed_in_mid_write(job, config, name):
    worker, replies = Worker(), queue.SimpleQueue()
    worker.submit("support:job_killed_in_mid_write", job, config, name, on_reply=replies.put)
    while not isinstance(reply := replies.get(timeout=120), Failed | Finished):
        pass
    assert "stopped unexpectedly" in reply.message
    assert list(config.out.rglob(".????????????*"))  # the half-written draft


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".table")
    return {file.relative_to(folder): file.read_bytes() for file in files if file.name != "lock"}


@pytest.fixture
def slides(lab, tmp_path):
    (folder := tmp_path / "slides (é) [1]").mkdir()
    return [Path(shutil.copy(lab["slides"] / f"s{seed}.tiff", folder)) for seed in range(3)]


def test_grading_killed_in_mid_write_goes_on_from_a_read_only_folder(demo, slides, tmp_path):
    folder = slides[0].parent

    def state():
        return contents(folder), [path.stat().st_mtime_ns for path in (folder, *slides)]

    # The modes do not stop an administrator, but the times would give any writing away.
    for path in (*slides, folder):
        path.chmod(0o555)
    before = state()
    config = GradeConfig(slides=[folder], model=demo.model, out=tmp_path / "killed")
    killed_in_mid_write("grade", config, ".jpg")
    events = []
    grade(config, events.append)
    assert "Slides that keep their earlier result: 1 of 3." in map(_text, events)
    grade(config.model_copy(update={"out": tmp_path / "unbroken"}))
    assert contents(config.out) == contents(tmp_path / "unbroken")
    assert state() == before
    for path in (folder, *slides):
        path.chmod(0o755)


def _text(event):
    return getattr(event, "text", "")


def test_slides_that_vanish_during_grading_cost_only_their_own(demo, slides, tmp_path, monkeypatch):
    def vanish_before_grading(event):
        if event == Progress("Grading slides", 0, 3):
            slides[0].unlink(missing_ok=True)

    def vanish_before_drawing(result, draw=slide_files.draw_heatmap):
        if result.path == slides[1]:
            result.path.unlink()
        return draw(result)

    monkeypatch.setattr(slide_files, "draw_heatmap", vanish_before_drawing)
    grade(GradeConfig(slides=slides, model=demo.model, out=tmp_path), vanish_before_grading)
    gone, undrawn, whole = read_rows(tmp_path / "grades.csv")
    assert (gone["status"], gone["isup"]) == ("failed", "")
    assert f"Cannot open {slides[0]}" in gone["reason"]
    assert [(bool(row["isup"]), bool(row["heatmap"])) for row in (undrawn, whole)] == [
        (True, False),
        (True, True),
    ]


@pytest.mark.usefixtures("short_head_fitting")
def test_training_outlasts_a_full_disk_a_kill_and_vanishing_slides(
    coarse_lab, tmp_path, monkeypatch
):
    slides = Path(shutil.copytree(coarse_lab["slides"], tmp_path / "slides"))
    config = TrainConfig(**coarse_lab | {"slides": slides}, out=tmp_path / "run (é) [1]")
    run = Run(config.out)

    def no_room_for_tables(path, content, write=Path.write_bytes):
        if path.suffix == ".csv":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", no_room_for_tables)
        with pytest.raises(TsorError, match="The disk is full"):
            train(config)
    assert run.status().error.startswith(f"The disk is full, so {run.folder / 'split.csv'} was")
    killed_in_mid_write("train", config, "card.json")
    assert (run.status().state, run.model.exists()) == ("interrupted", False)

    def vanish(event):
        stage = getattr(event, "stage", "")
        if stage == "Encoding slides":
            (slides / "s0.tiff").unlink(missing_ok=True)
        elif stage == "Training the grader":
            shutil.rmtree(slides, ignore_errors=True)

    result = resume(run.folder, vanish)
    assert (sum(result.card.training.slides_per_grade), run.status().state) == (11, "finished")
    assert any("s0.tiff" in row["detail"] for row in read_rows(run.folder / "left-out.csv"))
    assert not list(run.folder.glob(".*"))


@pytest.mark.parametrize("name", ["run.json", "module3/record.json"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: text.replace("version", 'version": 2, "was', 1), "newer napari-tsor"),
    ],
)
def test_a_damaged_or_newer_run_is_named_and_left_as_it_is(name, change, message, tmp_path):
    run = shutil.copytree(FIXTURES / "run-format-1", tmp_path / "run")
    (run / name).write_text(change((run / name).read_text("utf-8")), "utf-8")
    before = contents(run)
    with pytest.raises(TsorError, match=f"{Path(name).name} .*{message}"):
        resume(run)
    assert contents(run) == before


def test_a_damaged_checkpoint_says_how_to_go_on(tmp_path):
    stored = FIXTURES / "run-format-1/module3"
    name = "checkpoint.safetensors"
    (tmp_path / name).write_bytes((stored / name).read_bytes()[:-100])
    with pytest.raises(TsorError, match="Delete it to start this module again"):
        TrainingState(None, None, None, read_record(stored)).restore(tmp_path)


def test_the_guard_records_and_stops_a_connection(network_log):
    """conftest.py puts every process of every test under it, so no job can connect unseen."""
    program = """
import _socket, socket, sys
address = ("127.0.0.1", int(sys.argv[1]))
for attempt in (socket.create_connection, socket.socket().connect, _socket.socket().connect):
    try:
        attempt(address)
    except PermissionError:
        print("refused")
"""
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert python(program, server.getsockname()[1]).split() == ["refused"] * 3
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    actions = ["getaddrinfo", "connect", "connect"]
    assert network_log.read_text().splitlines() == [f"{action} 127.0.0.1" for action in actions]
    network_log.write_text("")


def test_a_first_download_without_a_network_says_what_to_do(tmp_path, monkeypatch):
    program = """
import time
time.sleep = lambda seconds: None  # between the hub client's tries
from napari_tsor import TsorError
from napari_tsor.prostate.training.pretrained import _from_hub
try:
    _from_hub("timm/encoder", "model.safetensors", lambda event: None, download=True)
except TsorError as error:
    print(error)
"""
    with socket.socket() as deaf:  # it holds a port and does not listen
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("GUARD_ALLOWS", "127.0.0.1")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "127.0.0.1")
        for name in ("HF_HOME", "HF_HUB_CACHE"):
            monkeypatch.setenv(name, str(tmp_path))
        assert "Check the network" in python(program)
    assert not list(tmp_path.rglob("*.safetensors"))
