"""The key that tells whether a stored result came from the same model, settings and code."""

import hashlib

from napari_tsor import __version__
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.model_card import ModelCard

_GRADING_VERSION = 3  # raise it when a change between releases alters any result
# Listing the settings that do not count makes a new setting count by default.
_NOT_DECIDING = {"slides", "model", "out", "overwrite", "device", "scheduler", "cases", "reports"}


def grading_key(card: ModelCard, config: JobConfig) -> str:
    """Return a hash of everything except the slide that decides a result.

    The weights count through their checksums, which are in the card.
    """
    settings = config.model_dump(mode="json", exclude=_NOT_DECIDING, exclude_defaults=True)
    facts = (_GRADING_VERSION, __version__, card.model_dump_json(), sorted(settings.items()))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
