"""The `tsor` command."""

from napari_tsor.cli.commands import main

__all__ = ["main"]
