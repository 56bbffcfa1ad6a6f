"""The loop that trains an encoder, on one process or several."""
