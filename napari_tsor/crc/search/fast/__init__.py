"""Small compiled stand-ins for scikit-learn's classifiers. They are not in the paper.

They are used only to search: on a table of a hundred patients, nearly all of scikit-learn's time
goes to checking its input. Each `scores` function takes `Folds` and returns an array by fold and
patient, in which the held-out patients have their scores.
"""
