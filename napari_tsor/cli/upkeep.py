"""The commands that look after an installation."""

from typing import Annotated

import typer
from typer import Argument, Option

from napari_tsor.cli.terminal import plain_errors
from napari_tsor.errors import TsorError

app = typer.Typer()


@app.command()
def doctor() -> None:
    """Check the installation, OpenGL and the GPU, and say what to fix. Exits with 1 on a fault."""
    from napari_tsor.cli.doctor import examine

    faults = 0
    for finding in examine():
        if finding.state == "FAULT":
            faults += 1
        print(finding, flush=True)
    print(f"Faults found: {faults}. Each has its remedy below it." if faults else "No fault found.")
    raise typer.Exit(1 if faults else 0)


@app.command()
def cache(
    names: Annotated[
        list[str] | None, Argument(help="Those to clear.", show_default="all but the demo")
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Delete them. That costs only time.")] = False,
) -> None:
    """Show the disk that the caches take, or clear them. Models and results are not touched."""
    from napari_tsor.caches import clear_caches, list_caches, readable_size

    with plain_errors():
        if clear:
            print(f"Freed {readable_size(clear_caches(names or ()))}.")
            return
        if names:
            raise TsorError("Add --clear to delete a cache, or give no name to see them all.")
        for one in list_caches():
            print(f"{one.name:<11}{readable_size(one.size()):>10}  {one.content}")
            print(f"{'':<23}{one.folder}")
        print("`tsor cache --clear` deletes all but the demo; add names to choose.")
