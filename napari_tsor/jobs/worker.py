"""A warm process for jobs, so that torch, a crash or a lack of memory never touches a window."""

import itertools
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from napari_tsor.jobs.messages import Cancel, Failed, Finished, Reply, StartJob, receive, send

OnReply = Callable[[Reply], None]


class Worker:
    """Runs jobs in another process, and passes their replies on from a background thread.

    The process starts at the first job, and again after a crash.
    """

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._jobs: dict[int, OnReply] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def submit(self, target: str, *arguments: object, on_reply: OnReply) -> int:
        """Queue `target(*arguments, listener)`, and return the job's number.

        The last reply is `Finished` or `Failed`.
        """
        with self._lock:
            if self.process is None:
                self._start()
            job = next(self._numbers)
            self._jobs[job] = on_reply
            self._send(StartJob(job, target, arguments))
        return job

    def cancel(self, job: int) -> None:
        """Stop a job at its next progress report, and drop its replies."""
        with self._lock:
            if self._jobs.pop(job, None):
                self._send(Cancel(job))

    def close(self) -> None:
        """Kill the process, and drop its jobs."""
        with self._lock:
            process, self.process, self._jobs = self.process, None, {}
        if process:
            process.kill()
            process.wait()

    def _start(self) -> None:
        # multiprocessing would import the main module again, and with it napari and Qt.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "napari_tsor.jobs.serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if sys.stderr is None else None,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        threading.Thread(target=self._relay, args=[self.process], daemon=True).start()

    def _send(self, message: StartJob | Cancel) -> None:
        if self.process and self.process.stdin:
            with suppress(OSError):  # the relay reports a process that has died
                send(self.process.stdin, message)

    def _relay(self, process: subprocess.Popen[bytes]) -> None:
        """Pass each reply on until the process ends, and then fail the jobs that it left."""
        assert process.stdout
        for job, reply in receive(process.stdout):
            with self._lock:
                last = isinstance(reply, Finished | Failed)
                on_reply = self._jobs.pop(job, None) if last else self._jobs.get(job)
            if on_reply:
                on_reply(reply)
        orphans: dict[int, OnReply] = {}
        with self._lock:
            if self.process is process:
                orphans, self.process, self._jobs = self._jobs, None, {}
        with suppress(OSError), process:  # closes the pipes
            process.kill()
        for on_reply in orphans.values():
            on_reply(
                Failed(
                    "The background process stopped unexpectedly, perhaps for lack of memory "
                    f"(exit status {process.wait()}). Nothing was lost; try again."
                )
            )
