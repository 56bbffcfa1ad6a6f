"""The networks, losses and augmentation of the TSOR paper, a file for each module."""
