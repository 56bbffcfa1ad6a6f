"""Fitting and calibrating the heads on a frozen encoder."""
