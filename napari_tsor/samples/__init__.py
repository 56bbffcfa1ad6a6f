"""Generated samples. Nothing here comes from a patient."""
