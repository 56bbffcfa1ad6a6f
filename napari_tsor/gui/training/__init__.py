"""The dock widgets that train the three modules and evaluate a model."""
