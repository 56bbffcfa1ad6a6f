"""When a stored result still stands: the same slide, model, settings and code."""

import hashlib

from napari_tsor import __version__
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.model_card import ModelCard

_GRADING_VERSION = 3  # raise it when a change between releases alters any result
# Named are those that do not count, so that a new setting counts until it is known not to.
_NOT_DECIDING = {"slides", "model", "out", "overwrite", "device", "scheduler", "cases", "reports"}


def grading_key(card: ModelCard, config: JobConfig) -> str:
    """Of all but the slide. The card holds the checksums of the weights."""
    settings = config.model_dump(mode="json", exclude=_NOT_DECIDING, exclude_defaults=True)
    facts = (_GRADING_VERSION, __version__, card.model_dump_json(), sorted(settings.items()))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
