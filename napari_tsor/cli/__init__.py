"""The `tsor` command."""
