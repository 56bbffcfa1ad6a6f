"""The worker process. It runs one job at a time, and ends when its window does."""

import os
import pkgutil
import queue
import signal
import sys
import threading
import time
import traceback
from typing import IO

from napari_tsor.errors import CancelledError, describe
from napari_tsor.jobs.messages import Cancel, Failed, Finished, StartJob, receive, send
from napari_tsor.own_process import prepare_process
from napari_tsor.progress import Event, Progress

_REPORT_EVERY_S = 0.05


def serve() -> None:
    """Run the jobs that arrive on standard input, and reply on standard output."""
    # Libraries print, and on Windows some hang at import while standard input is being read.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C in the terminal is for the window
    waiting: queue.SimpleQueue[StartJob] = queue.SimpleQueue()
    cancelled: set[int] = set()

    def listen() -> None:
        for message in receive(requests):
            if isinstance(message, Cancel):
                cancelled.add(message.job)
            else:
                waiting.put(message)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        _run(waiting.get(), cancelled, replies)


def _run(request: StartJob, cancelled: set[int], replies: IO[bytes]) -> None:
    stage, reported_at = "", 0.0

    def listener(event: Event) -> None:
        nonlocal stage, reported_at
        if request.job in cancelled:
            raise CancelledError("Cancelled.")
        if isinstance(event, Progress):
            if event.stage == stage and time.monotonic() - reported_at < _REPORT_EVERY_S:
                return
            stage, reported_at = event.stage, time.monotonic()
        send(replies, (request.job, event))

    if request.job in cancelled:
        return
    try:
        function = pkgutil.resolve_name(request.target)
        value = function(*request.arguments, listener)
        send(replies, (request.job, Finished(value)))
    except Exception as error:
        message = describe(error)
        if message is None:
            traceback.print_exc(file=sys.stderr)
            message = f"Something went wrong ({type(error).__name__}: {error})."
        send(replies, (request.job, Failed(message)))


if __name__ == "__main__":
    prepare_process()
    serve()
