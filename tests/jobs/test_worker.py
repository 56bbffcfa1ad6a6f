import queue

import pytest

from napari_tsor import GradeConfig, Progress
from napari_tsor.jobs.messages import Failed, Finished
from napari_tsor.jobs.worker import Worker

COUNT = "support:job_that_counts"


@pytest.fixture
def worker():
    worker = Worker()
    yield worker
    worker.close()


def start(worker, *job):
    replies = queue.SimpleQueue()
    return worker.submit(*job, on_reply=replies.put), replies


def last(replies):
    while isinstance(reply := replies.get(timeout=60), Progress):
        pass
    return reply


def test_jobs_report_and_share_one_process(worker):
    _, replies = start(worker, COUNT, 1)
    assert [replies.get(timeout=60) for _ in range(2)] == [Progress("Step 0", 0, 1), Finished(1)]
    process = worker.process
    assert last(start(worker, COUNT, 2)[1]) == Finished(2)
    assert worker.process is process


def test_a_cancelled_job_stops_and_says_no_more(worker):
    job, replies = start(worker, COUNT, 10**6)
    replies.get(timeout=60)
    worker.cancel(job)
    assert last(start(worker, COUNT, 1)[1]) == Finished(1)
    assert all(isinstance(replies.get(), Progress) for _ in range(replies.qsize()))


def test_a_killed_worker_is_reported_and_replaced(worker):
    _, replies = start(worker, COUNT, 10**6)
    replies.get(timeout=60)
    worker.process.kill()
    assert "stopped unexpectedly" in last(replies).message
    assert last(start(worker, COUNT, 1)[1]) == Finished(1)


def test_the_worker_ends_when_its_window_is_gone(worker):
    start(worker, COUNT, 10**6)[1].get(timeout=60)
    process = worker.process
    process.stdin.close()
    assert process.wait(timeout=30) == 0


def test_errors_arrive_in_plain_words(worker, tmp_path):
    config = GradeConfig(slides=[tmp_path], model=tmp_path)
    _, replies = start(worker, "napari_tsor:grade", config)
    assert last(replies) == Failed(f"There are no slide files in {tmp_path}.")
    assert "TypeError" in last(start(worker, COUNT, "many")[1]).message
