"""A training run in a process of its own, which outlives the window that started it."""

import subprocess
import sys
import threading
from pathlib import Path

from napari_tsor.errors import describe
from napari_tsor.own_process import prepare_process
from napari_tsor.progress import Event, Notice
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.training.run_folder import Run

LOG_FILE = "log.txt"


def start_training(run: Path, config: TrainConfig | None) -> subprocess.Popen[bytes]:
    """Start training in a new process, or resume the run if there is no config.

    Watch the run, and stop it, through `Run`.
    """
    run.mkdir(parents=True, exist_ok=True)
    with (run / LOG_FILE).open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-m", __name__, str(run.absolute())],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    assert process.stdin
    with process.stdin:
        process.stdin.write(config.model_dump_json().encode() if config else b"")
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def _log(event: Event) -> None:
    if isinstance(event, Notice):
        print(event.text, flush=True)


def _main(run: Path, settings: bytes) -> None:
    # Claimed before torch is imported, so that every watcher sees the run at once.
    with Run(run).claim(_log) as listener:
        from napari_tsor.prostate.training.job import resume, train

        if settings:
            train(TrainConfig.model_validate_json(settings), listener)
        else:
            resume(run, listener)


if __name__ == "__main__":
    prepare_process()
    try:
        _main(Path(sys.argv[1]), sys.stdin.buffer.read())
    except Exception as error:
        message = describe(error)
        if message is None:
            raise
        sys.exit(message)
