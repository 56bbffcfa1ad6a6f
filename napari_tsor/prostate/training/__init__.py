"""Training a model, from a cohort to a model folder."""
