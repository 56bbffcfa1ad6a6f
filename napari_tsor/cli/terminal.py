"""Progress and errors in a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from napari_tsor.errors import describe
from napari_tsor.progress import Event, Listener, Notice

ERROR_STATUS = 2


@contextmanager
def plain_errors() -> Iterator[None]:
    """Print an error that a user can put right as one line, in place of a traceback, and exit."""
    try:
        yield
    except Exception as error:
        message = describe(error, as_option=True)
        if message is None:
            raise
        print(f"Error: {message}", file=sys.stderr)
        raise typer.Exit(ERROR_STATUS) from error


@contextmanager
def progress_bar() -> Iterator[Listener]:
    """Yield a listener that shows a live bar in a terminal, or one line per stage in a log."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, soft_wrap=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        stages: dict[str, progress.TaskID] = {}

        def show(event: Event) -> None:
            if isinstance(event, Notice):
                print(event.text, flush=True)
                return
            if event.stage not in stages:
                while stages:
                    bar.remove_task(stages.popitem()[1])
                stages[event.stage] = bar.add_task(event.stage, total=event.total or None)
                if not console.is_terminal:
                    print(f"{event.stage}...", file=sys.stderr)
            bar.update(stages[event.stage], completed=event.done)

        yield show
