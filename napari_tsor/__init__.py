"""Grade prostate biopsies in napari. For research use; not a certified medical device."""

__version__ = "0.1.0"
