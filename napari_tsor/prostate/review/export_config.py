"""The settings of an export. Light enough for a window to import."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from napari_tsor.slides.source import BELIEVABLE_MPP

Part = Literal["results", "labels", "reports", "geojson"]
PARTS: tuple[Part, ...] = get_args(Part)


class ExportConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    source: Path
    """A folder of slides, or a table of cases."""
    out: Path
    model: Path | None = None
    """Whose stored results go beside the reviews."""
    mpp: float | None = Field(default=None, ge=BELIEVABLE_MPP[0], le=BELIEVABLE_MPP[1])
    """As it was given for grading."""
    parts: tuple[Part, ...] = Field(default=PARTS, min_length=1)
    cases: tuple[str, ...] = ()
    """All of them, if none is named."""
    overwrite: bool = False
    """Whether to replace an earlier export. No other file is ever replaced."""
    reviewer: str | None = None
    """Who exports. With no name, the answers count as shown to everyone on this account."""
