"""The report of one case, as HTML and PDF, and the export of a worklist."""
