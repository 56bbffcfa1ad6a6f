"""Figures and HTML pages, for any job that writes a report."""
