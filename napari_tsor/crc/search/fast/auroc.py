"""The AUROC of each fold's held-out patients."""

import numpy as np

from napari_tsor.crc.search.fast.compiler import compiled
from napari_tsor.crc.types import Floats, Ints, Mask


@compiled
def fold_aurocs(scores: Floats, y: Mask, training: Ints) -> Floats:
    """Return each fold's AUROC among the patients who follow its first `training` ones."""
    aurocs = np.empty(len(scores))
    for fold in range(len(scores)):
        score, event = scores[fold, training[fold] :], y[fold, training[fold] :]
        wins = ties = pairs = 0
        for i in range(len(score)):
            if event[i]:
                for j in range(len(score)):
                    if not event[j]:
                        pairs += 1
                        wins += 1 if score[i] > score[j] else 0
                        ties += 1 if score[i] == score[j] else 0
        aurocs[fold] = (wins + ties / 2) / pairs
    return aurocs
