"""The AUROC of each fold's held-out patients."""

import numpy as np

from napari_tsor.crc.search.fast.compiler import compiled
from napari_tsor.crc.types import Floats, Ints, Mask


@compiled
def fold_aurocs(scores: Floats, y: Mask, training: Ints) -> Floats:
    aurocs = np.empty(len(scores))
    for fold in range(len(scores)):
        score, event = scores[fold, training[fold] :], y[fold, training[fold] :]
        wins = pairs = 0
        for i in range(len(score)):
            if event[i]:
                for j in range(len(score)):
                    wins += (not event[j]) * ((score[i] > score[j]) + (score[i] >= score[j]))
                    pairs += not event[j]
        aurocs[fold] = wins / (2 * pairs)
    return aurocs
