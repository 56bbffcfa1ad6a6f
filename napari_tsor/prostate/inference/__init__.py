"""Running a trained model on slides."""
