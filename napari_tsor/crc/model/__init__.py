"""A fitted risk model: its files, and applying it with NumPy alone."""
