"""A whole result as bytes: compressed safetensors, with all but the arrays as JSON."""

import json
import zlib
from dataclasses import fields, replace
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from napari_tsor.errors import TsorError
from napari_tsor.prostate.config import Specimen
from napari_tsor.prostate.findings.attention import AttentionMap
from napari_tsor.prostate.findings.corrections import Corrections, Ring
from napari_tsor.prostate.findings.measure import without_exclusions
from napari_tsor.prostate.findings.pattern_map import PatternMap
from napari_tsor.prostate.findings.result import SlideGrade, SlideResult
from napari_tsor.prostate.findings.types import Core, Findings, Focus, ModelOutput

FORMAT_VERSION = 1


class StoredResultError(TsorError):
    """A stored result is damaged, or of a later format."""


class _Read(BaseModel):
    probabilities: tuple[float, ...]
    doubts: tuple[str, ...]
    excluded: tuple[Ring, ...]
    specimen: Specimen | None = None


class _Found(BaseModel):
    specimen: Specimen
    cores: tuple[Core, ...]
    foci: tuple[Focus, ...]
    corrections: Corrections
    lapsed_lengths: int


class _Stored(BaseModel):
    format_version: Literal[1] = 1
    verdict: SlideGrade
    reading: _Read | None
    findings: _Found | None


def encode(result: SlideResult) -> bytes:
    """Return a result as bytes."""
    reading, findings = result.reading, result.findings
    facts = {field.name: getattr(result, field.name) for field in fields(SlideGrade)}
    stored = _Stored(
        verdict=SlideGrade(**facts),
        reading=_Read(**vars(reading)) if reading else None,
        findings=_Found(**vars(findings)) if findings else None,
    )
    # Python's own JSON keeps file names that are not valid Unicode.
    text = json.dumps(stored.model_dump(), default=str)
    arrays = {"json": np.frombuffer(text.encode(), np.uint8)}
    for part in (reading.attention, reading.pattern_map) if reading else ():
        for field in fields(part):
            value = np.array(getattr(part, field.name), order="C")
            arrays[f"{type(part).__name__}.{field.name}"] = value
    return zlib.compress(safetensors.numpy.save(arrays), 1)


def decode(data: bytes) -> SlideResult:
    """Return the result that `encode` stored, or raise `StoredResultError`."""
    try:
        arrays = safetensors.numpy.load(zlib.decompress(data))
        facts = json.loads(arrays["json"].tobytes())
        if facts["format_version"] > FORMAT_VERSION:
            raise StoredResultError(
                f"The stored result comes from a newer napari-tsor (format "
                f"{facts['format_version']}). Upgrade to use it."
            )
        return _result(_Stored.model_validate(facts), arrays)
    except (zlib.error, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise StoredResultError("The stored result is damaged. Grade the slide again.") from error


def _result(stored: _Stored, arrays: dict[str, Any]) -> SlideResult:
    result = SlideResult(**vars(stored.verdict))
    if stored.reading is None or stored.findings is None:
        return result

    def rebuilt(kind: Any) -> Any:
        side, *rest = (arrays[f"{kind.__name__}.{field.name}"] for field in fields(kind))
        return kind(side.item(), *rest)

    attention, found = rebuilt(AttentionMap), rebuilt(PatternMap)
    shown = without_exclusions(found, stored.findings.corrections)
    return replace(
        result,
        attention=None if result.isup is None else attention,
        reading=ModelOutput(attention=attention, pattern_map=found, **dict(stored.reading)),
        findings=Findings(shown, **dict(stored.findings)),
    )
