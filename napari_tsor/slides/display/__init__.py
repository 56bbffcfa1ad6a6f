"""A slide as a viewer shows it."""
