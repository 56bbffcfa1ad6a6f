"""Runs the `tsor` command as `python -m napari_tsor.cli`."""

from napari_tsor.cli import main

main()
