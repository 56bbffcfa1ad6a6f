"""The napari reader, layers and dock widgets. The only package that imports Qt or napari."""
