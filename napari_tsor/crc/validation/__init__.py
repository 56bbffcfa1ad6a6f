"""Testing a search on patients that it has not seen."""
