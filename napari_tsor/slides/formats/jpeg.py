"""Decoding the JPEG tiles of a TIFF or DICOM file, whose container may misstate their colours."""

import simplejpeg

from napari_tsor.slides.first_use import first_use
from napari_tsor.slides.source import Rgb

HEAD_BYTES = 1 << 16
"""Enough of a stream for `holds_ycbcr`."""

_JFIF, _ADOBE, _START_OF_SCAN = 0xE0, 0xEE, 0xDA
_START_OF_FRAME = (0xC0, 0xC1, 0xC2)


def holds_ycbcr(stream: bytes) -> bool | None:
    """Return whether a stream's own markers say YCbCr rather than RGB, or None if they do not."""
    segments: dict[int, bytes] = {}
    at = 2
    while at + 4 <= len(stream) and stream[at] == 0xFF and stream[at + 1] != _START_OF_SCAN:
        end = at + 2 + int.from_bytes(stream[at + 2 : at + 4])
        segments.setdefault(stream[at + 1], stream[at + 4 : end])
        at = end
    if segments.get(_JFIF, b"").startswith(b"JFIF"):
        return True
    if segments.get(_ADOBE, b"").startswith(b"Adobe"):
        return segments[_ADOBE][11:12] != b"\0"
    frame = next((segments[marker] for marker in _START_OF_FRAME if marker in segments), b"")
    names, samplings = frame[6::3], frame[7::3]
    if names == b"RGB":
        return False
    return True if len(set(samplings)) > 1 else None  # only chroma is ever subsampled


def jpeg_head(is_ycbcr: bool, tables: bytes = b"") -> bytes:
    """Return the start of a stream that states its colour space, in Adobe's marker."""
    marker = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00" + bytes([is_ycbcr])
    return b"\xff\xd8" + marker + tables[2:-2]


def decode_jpeg(head: bytes, tile: bytes, width: int = 0, height: int = 0) -> Rgb:
    """Return a tile's pixels, reduced to the given size if there is one."""
    with first_use("simplejpeg"):
        # Strict, where other decoders pass a corrupt stream off as grey.
        return simplejpeg.decode_jpeg(
            head + tile[2:], min_width=width, min_height=height, strict=True
        )
