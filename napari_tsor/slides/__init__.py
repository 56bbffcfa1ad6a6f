"""Whole-slide images: opening, geometry in microns, tissue and patches."""
