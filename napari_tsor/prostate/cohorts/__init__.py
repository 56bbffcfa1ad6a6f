"""Label tables, case tables and the slides that they name."""
