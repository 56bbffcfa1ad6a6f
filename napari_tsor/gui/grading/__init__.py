"""The parts of the Grade biopsy panel."""
