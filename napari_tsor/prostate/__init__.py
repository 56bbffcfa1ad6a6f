"""Prostate biopsy grading by the TSOR method: cohorts, networks, training and grading.

Where each part of the paper is:

=============================================  =========  ================================
Part of the paper                              Equations  File
=============================================  =========  ================================
Module 1: top-k bag scores and their loss      1, 2       tsor/module1.py
Module 1: pseudo-labels, balanced patch set               tsor/module1.py
Module 2: the change of stain                  3          tsor/stain.py
Module 2: the pipelines aug1 and aug2                     tsor/augmentation.py
Module 2: student, teacher and their loss      4 to 7     tsor/module2.py
Module 3: the embedding of a patch             8          tsor/encoder.py
Module 3: attention pooling and ordinal loss   9 to 11    tsor/module3.py
Quadratic kappa                                12         evaluation/metrics.py
The split of Table 1                                      cohorts/splits.py
The 36 darkest patches                                    training/data/patch_cache.py
Epochs, batches and learning rates                        presets.py
Adam and cosine annealing                                 training/engine/trainer.py
The ablation of Tables 2 and 3                            training/ablation.py
=============================================  =========  ================================

Two more steps are not in the paper: tsor/readout.py joins the heads of a finished model, and
tsor/ordinal.py turns their outputs into probabilities and a grade.
"""
