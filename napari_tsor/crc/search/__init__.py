"""The paper's search for features and a classifier."""
