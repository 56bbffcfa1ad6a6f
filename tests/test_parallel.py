"""The one map, on threads and on a real Dask cluster of two worker processes."""

import os
import shutil
import threading
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
from cluster import Cluster
from crc_support import columns, study
from support import job_that_counts, job_that_dies, job_that_kills_its_first_worker

from napari_tsor import (
    CancelledError,
    GradeConfig,
    Notice,
    Progress,
    TrainConfig,
    TsorError,
    grade,
    parallel,
)
from napari_tsor.parallel import Place, run_each
from napari_tsor.progress import ignore
from napari_tsor.prostate.training.cohort import training_cohort
from napari_tsor.prostate.training.data.embed_cohort import embed_slides
from napari_tsor.prostate.training.module_jobs import cut_slides
from napari_tsor.prostate.training.pretrained import pretrained_encoder


def test_results_come_in_order_and_only_so_many_wait_behind_a_slow_one():
    begun, threads = [], set()

    def work(number, listener):
        begun.append(number)
        listener(Notice(str(number)))
        while number == 0 and len(begun) < parallel._HELD:
            time.sleep(0.01)
        time.sleep(0.2 if number == 0 else 0)
        return number

    def listen(event):
        threads.add(threading.current_thread())
        events.append(event)

    events = []
    results = run_each(work, range(1000), Place(2), "Counting", listen)
    assert next(results) == 0
    assert len(begun) < parallel._HELD + 10
    assert list(results) == list(range(1, 1000))
    assert [int(e.text) for e in events if isinstance(e, Notice)] == list(range(1000))
    assert (events[-1], threads) == (Progress("Counting", 1000, 1000), {threading.current_thread()})


def test_cancelling_stops_work_that_has_begun():
    def cancel(event):
        if event.done:
            raise CancelledError

    before = threading.active_count()
    with pytest.raises(CancelledError):
        list(run_each(job_that_counts, [1, 10**6, 10**6], Place(2), "", cancel))
    assert threading.active_count() == before


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """With a cache of its own, so that it cannot pass off a local run's work as its own."""
    folder = tmp_path_factory.mktemp("cluster")
    cluster = Cluster(folder, TSOR_HOME=str(folder))
    yield cluster
    cluster.close()


@pytest.fixture
def address(cluster):
    cluster.bring_up(workers=2)
    return cluster.address


def share_networks(home, cluster):
    """Spares each worker the seconds that converting them takes."""
    shutil.copytree(home / "cache/networks", cluster.folder / "cache/networks", dirs_exist_ok=True)


def test_a_cluster_grades_as_this_computer_does_though_a_worker_is_killed(
    cluster, address, demo, lab, home, tmp_path, monkeypatch
):
    monkeypatch.chdir(lab["slides"])  # the workers are elsewhere
    slides = ["blank.tiff", "absent.tiff", *(f"s{seed}.tiff" for seed in range(4))]
    config = GradeConfig(slides=slides, model=demo.model, out=tmp_path / "here")
    here = grade(config)
    share_networks(home, cluster)
    monkeypatch.setattr("napari_tsor.prostate.inference.loaded_model.warm_loaded_model", None)

    def kill_one(event):
        if event == Progress("Grading slides", 1, len(slides)):
            cluster.workers[-1].kill()

    changes = {"scheduler": address, "out": tmp_path / "there"}
    assert grade(config.model_copy(update=changes), kill_one) == here
    assert cluster.workers[-1].wait(10)
    assert [result.status for result in here[:2]] == ["refused", "failed"]
    files = list(config.out.glob("[!.]*/*")) + list(config.out.glob("*.csv"))
    assert len(files) == 10
    for file in files:
        assert file.read_bytes() == (changes["out"] / file.relative_to(config.out)).read_bytes()


def test_a_cluster_cuts_and_embeds_as_this_computer_does(cluster, address, lab, home, tmp_path):
    config = TrainConfig(**lab, out=tmp_path, preset="best")
    cases = [c for c in training_cohort(config, ignore).slides if c.name in ("s0", "s1", "blank")]
    cases = [replace(case, split="train") for case in cases]
    weights = pretrained_encoder(config, ignore)

    def prepared(config):
        examples, left_out = embed_slides(cases, config, weights, ignore)
        slides, _ = cut_slides(cases, config, weights.card, ignore)
        cuts = [cut for slide in slides.values() for cut in slide.cuts]
        bags = [vars(bag) for example in examples for bag in example.views]
        assert (len(bags), len(cuts), len(left_out)) == (4, 4, 1)
        return bags, [cut.read(range(len(cut.cells))) for cut in cuts], left_out

    here = prepared(config)
    share_networks(home, cluster)
    np.testing.assert_equal(prepared(config.model_copy(update={"scheduler": address})), here)
    assert len(list(cluster.folder.glob("cache/[ep]*/**/*.*"))) == 8


def test_a_cluster_searches_as_this_computer_does(address, tmp_path, monkeypatch):
    here = study(tmp_path, columns())
    monkeypatch.setattr(parallel, "_Threads", None)
    there = study(tmp_path, columns(), scheduler=address)
    assert (there.metrics, there.patients) == (here.metrics, here.patients)
    assert here.metrics.horizons["5"].search.trials


def test_a_worker_that_differs_is_named(address, tmp_path, monkeypatch):
    with pytest.raises(TsorError, match=r"A Dask worker cannot see .*unshared"):
        list(run_each(job_that_counts, [0], Place(1, address, [tmp_path / "unshared"]), "", ignore))
    monkeypatch.setattr(parallel, "__version__", "0.0")
    with pytest.raises(TsorError, match="Install the same version"):
        list(run_each(job_that_counts, [0], Place(1, address), "", ignore))


def test_work_that_dies_in_mid_write_is_done_again_by_the_other_worker(cluster, address, tmp_path):
    files = [tmp_path / f"{name}.txt" for name in ("a", "b", "c", "fatal", "d")]
    writers = list(run_each(job_that_kills_its_first_worker, files, Place(1, address), "", ignore))
    assert [file.read_text() for file in files] == ["whole"] * 5
    assert os.getpid() not in writers
    assert psutil.pid_exists(writers[3])
    assert (tmp_path / "fatal.tried").exists()


def test_a_slide_that_kills_every_worker_fails_alone_and_a_lost_scheduler_is_named(
    cluster, address, monkeypatch
):
    place, events = Place(1, address), []
    fatal = run_each(job_that_dies, [0], place, "", ignore, instead=lambda _, error: str(error))
    assert "died, perhaps for lack of memory" in next(fatal)
    fatal.close()

    def lose_the_scheduler(event):
        if isinstance(event, Notice):
            events.append(event.text)
            cluster.scheduler.kill()

    with pytest.raises(TsorError, match="has gone"):
        list(run_each(job_that_counts, [0], place, "", lose_the_scheduler))
    assert "has no workers" in events[0]
    monkeypatch.setattr(parallel, "_CONNECT_S", 0.2)
    with pytest.raises(TsorError, match="No Dask scheduler can be reached"):
        list(run_each(job_that_counts, [0], place, "", ignore))
