"""Opening, sorting and reading a worklist in a real window, from the request until it is drawn.

    xvfb-run -a python benchmarks/worklist.py [--model MODEL] [--sizes 1000 10000]

A long list is made of small distinct slide files. Each is given a made-up answer and every other
one a review, since only their number matters here. Its baseline is a QTableWidget that is filled
from the folder's listing and those answers, with no pictures, reviews or check of the files.
Moving on is timed on generated biopsies, against opening and grading each when it is asked for.
"""

import gc
import itertools
import os
import random
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import napari
import numpy as np
import tifffile
from common import argument_parser, describe_machine, median_seconds, print_row
from qtpy.QtCore import QEvent, QEventLoop, QObject, QTimer
from qtpy.QtWidgets import QApplication, QTableWidget, QTableWidgetItem

from napari_tsor import make_phantom, prepare_demo, write_phantom
from napari_tsor.gui.launch import open_panel
from napari_tsor.gui.parts import open_dock
from napari_tsor.gui.worklist.worklist_widget import ORDERS
from napari_tsor.prostate.findings.answer import Answer
from napari_tsor.prostate.inference import result_cache
from napari_tsor.prostate.review.records import Decision, Review
from napari_tsor.prostate.review.store import ReviewStore
from napari_tsor.prostate.review.worklist import ChosenModel
from napari_tsor.slides.identity import checksum, fingerprint

BIOPSIES = 7


def wait(start, is_done):
    """The seconds until it is done and drawn, and the longest that the window did not respond."""
    loop, heartbeat, beats = QEventLoop(), QTimer(interval=2), [time.perf_counter()]
    heartbeat.timeout.connect(
        lambda: (beats.append(time.perf_counter()), is_done() and loop.quit())
    )
    start()
    heartbeat.start()
    loop.exec()
    heartbeat.stop()
    QApplication.processEvents()
    beats.append(time.perf_counter())
    return beats[-1] - beats[0], max(b - a for a, b in itertools.pairwise(beats))


def rest(seconds):
    until = time.monotonic() + seconds
    wait(lambda: None, lambda: time.monotonic() > until)


def long_list(folder, size, model):
    folder.mkdir()
    scale = {"resolution": (5000, 5000), "resolutionunit": "centimeter"}
    tifffile.imwrite(
        folder / "seed", np.full((64, 64, 3), 230, np.uint8), compression="zlib", **scale
    )
    seed, key, now = (folder / "seed").read_bytes(), ChosenModel.of(model).key, datetime.now(UTC)
    draw, answers, rows, reviews = random.Random(size), {}, [], []
    for number in range(size):
        path = folder / f"slide {number}.tiff"
        path.write_bytes(seed + f"{size} {number}".encode())
        slide, isup, chance = fingerprint(path), draw.randrange(6), draw.random()
        answer = answers[path.name] = Answer(
            model="made up", key=key, status="graded", isup=isup, worst=isup,
            p_cancer=chance, confidence=chance,
        )  # fmt: skip
        rows.append((key, checksum(path), slide, answer.model_dump_json()))
        if number % 2:
            decision = Decision(isup=isup, at=now, answer=answer, accepted=True)
            reviews.append(Review(fingerprint=slide, reviewer="A", saved=now, decision=decision))
    result_cache.known_answers(key)  # makes the file
    with closing(sqlite3.connect(result_cache.cache_file())) as database, database:
        database.executemany("INSERT INTO results VALUES (?, ?, '', ?, ?, x'')", rows)
    store = ReviewStore(folder)
    for log in (store.shared, store.personal):
        log.file.parent.mkdir(exist_ok=True)
        with log.writing(folder) as added:
            added += reviews
    cases = (f"slide {number},case {number // 12},site {number % 12}" for number in range(size))
    (folder / "cases.csv").write_text("\n".join(["slide,case,site", *cases]))
    return answers


def baseline(folder, answers):
    table, columns = QTableWidget(0, 4), itertools.cycle([1, 2])
    table.show()

    def fill():
        paths = sorted(folder.glob("*.tiff"))
        table.setRowCount(len(paths))
        for row, path in enumerate(paths):
            answer = answers[path.name]
            for column, cell in enumerate([path.stem, answer.isup, answer.confidence, "graded"]):
                table.setItem(row, column, QTableWidgetItem(str(cell)))

    opening, _ = wait(fill, lambda: True)
    sorting = median_seconds(lambda: wait(lambda: table.sortItems(next(columns)), lambda: True), 5)
    table.close()
    return opening, sorting


def open_list(widget, source):
    """Until the rows are drawn, and then until every file has been checked."""
    before, session = widget.session.reviewer_view, widget.session
    listed = []

    class Watcher(QObject):
        def eventFilter(self, _, event):
            if event.type() == QEvent.Type.Paint and session.reviewer_view is not before:
                listed.append(time.perf_counter() - began)
            return False

    def is_checked():
        return listed and not session.scanner.is_busy and widget.form.entry

    widget.slides.viewport().installEventFilter(watcher := Watcher())
    began = time.perf_counter()
    checked, pause = wait(lambda: widget.open(source), is_checked)
    widget.slides.viewport().removeEventFilter(watcher)
    return listed[0], checked, pause


def time_long_list(widget, folder, size, model):
    plain_opening, plain_sorting = baseline(folder, long_list(folder, size, model))
    sources = {"folder, first time": folder, "folder": folder, "table": folder / "cases.csv"}
    for name, source in sources.items():
        listed, checked, pause = open_list(widget, source)
        more = f"all checked {checked:.2f} s; longest pause {pause:.2f} s"
        print_row(f"open {size:,}: {name}", f"{listed:.3f}", f"{plain_opening:.3f}", more)
    for name, order in ORDERS.items():
        sorting = median_seconds(
            lambda order=order: wait(lambda: widget.slides.arrange(order, ""), lambda: True), 5
        )
        print_row(f"sort {size:,}: {name.lower()}", f"{sorting:.3f}", f"{plain_sorting:.3f}", "")
    grades = itertools.cycle(widget.form.grade_button.menu().actions()[:2])
    saving = median_seconds(lambda: wait(next(grades).trigger, lambda: True), 5)
    print_row(f"save a decision among {size:,}", f"{saving:.3f}", "", "")


def time_moving_on(viewer, widget, panel, folder):
    paths = [folder / f"synthetic {seed}.tiff" for seed in range(BIOPSIES)]
    for seed, path in enumerate(paths):
        write_phantom(make_phantom(seed % 6, 9100 + seed, mpp=0.97, length_mm=12), path)
    plain = []
    for path in paths:
        old = list(viewer.layers)[:1]

        def by_hand(path=path, old=old):
            panel.slide.open(path)
            for layer in old:
                viewer.layers.remove(layer)
            panel.grade()

        plain.append(wait(by_hand, lambda: panel.graded)[0])
    open_list(widget, folder)
    wait(lambda: None, lambda: not widget.session.queue.active)
    moves = []
    for path in paths[1:]:
        rest(0.5)
        is_shown = lambda path=path: panel.graded and panel.graded.result.path == path  # noqa: E731
        moves.append(wait(lambda: widget.slides.step(1), is_shown)[0])
    medians = (f"{statistics.median(times):.3f}" for times in (moves, plain[1:]))
    print_row("next slide, with its map", *medians, "")


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1000, 10_000])
    options = parser.parse_args()
    model = options.model or prepare_demo().model
    print(describe_machine())
    print_row("work", "worklist, s", "baseline, s", "")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TSOR_HOME"] = scratch  # so that no made-up review joins the user's own
        viewer = napari.Viewer()
        viewer.window.resize(1366, 768)
        panel = open_panel(viewer, [], model)
        widget = open_dock(viewer, "Worklist")
        gc.freeze()  # as `tsor view` does
        time_moving_on(viewer, widget, panel, Path(scratch, "biopsies"))
        for size in options.sizes:
            time_long_list(widget, Path(scratch, str(size)), size, model)
        widget.shut_down()
        panel.grading.worker.close()


if __name__ == "__main__":
    main()
