"""Training with the encoder unfrozen: the three modules, and the loop that they share."""
