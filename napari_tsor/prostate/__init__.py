"""Prostate biopsy grading: cohorts, the network, training and grading."""
