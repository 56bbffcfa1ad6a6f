"""A source of tiles for each file format."""
