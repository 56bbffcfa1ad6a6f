"""The napari reader, layers and panels. No other package imports Qt or napari."""
