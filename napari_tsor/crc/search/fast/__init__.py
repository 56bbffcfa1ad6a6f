"""Small compiled stand-ins for scikit-learn's classifiers, used only to search.

On a table of a hundred patients nearly all of scikit-learn's time goes to checking its input.
Each `scores` function takes `Folds` and gives a score, by fold and patient, to the held-out ones.
"""
