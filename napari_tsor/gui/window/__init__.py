"""The window that the `tsor` command opens, where it differs from plain napari."""
