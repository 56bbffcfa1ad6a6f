"""A study's figures, page and files."""
