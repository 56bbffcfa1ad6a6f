"""Jobs that the window tests run in their worker."""


def shorten_crc_search(listener):
    """Make the default CRC search take a moment, in the process that runs this."""
    from napari_tsor.crc.budget import BUDGETS, SearchBudget

    BUDGETS["default"] = SearchBudget(
        nested=True, folds=3, repeats=1, trials=1, runs=3, most_trees=10, outer_folds=2
    )
