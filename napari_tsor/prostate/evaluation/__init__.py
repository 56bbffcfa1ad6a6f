"""Scoring models on labelled slides that they have not seen."""
