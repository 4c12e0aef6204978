"""Restores the end marker that some phones leave off a JPEG, once the picture is shown to be whole."""

import io
import re
import zlib

from PIL import Image

from limner.media.guards import pillow_errors

_END_MARKER = b"\xff\xd9"
_START_OF_SCAN, _SHORTEST_SCAN_HEADER = 0xDA, 8
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # Escaped bytes and restart markers are part of a scan.
_COEFFICIENTS = 64  # A block has this many for each colour channel.


def restore_end_marker(data: bytes) -> bytes | None:
    """Return the JPEG with an end marker after its last scan, or None if part of the picture is missing."""
    end = _end_of_last_scan(data)
    if end is None:
        return None
    # The decoder fills in a scan that stops early without a word. But only then does it use the bytes that
    # follow the scan, so the picture is whole if different bytes there make no difference to it.
    body = data[:end].rstrip(b"\xff")  # The file may stop in the middle of the end marker.
    fillers = (bytes(255), bytes(range(255)), bytes(reversed(range(255))))
    if len({_pixel_checksum(body, filler) for filler in fillers}) > 1:
        return None
    return body + _END_MARKER


def _end_of_last_scan(data: bytes) -> int | None:
    """Find where the scan that completes the picture stops. Return None if that scan never starts."""
    with pillow_errors():
        header = Image.open(io.BytesIO(data), formats=["JPEG"])
    missing = _COEFFICIENTS * len(header.getbands())
    position = len(_END_MARKER)  # The start marker is as long as the end marker, and has no segment.
    while marker := _MARKER.search(data, position):
        if missing <= 0:
            return marker.start()
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if position > len(data):
            return None
        if marker[0][1] == _START_OF_SCAN:
            if position - marker.end() < _SHORTEST_SCAN_HEADER:
                return None
            channels = data[marker.end() + 2]
            first, last, precision = data[position - 3 : position]
            if not header.info.get("progressive"):
                missing -= channels * _COEFFICIENTS
            elif precision & 0x0F == 0:  # This scan brings the lowest bit of its coefficients.
                missing -= channels * (last - first + 1)
    return len(data) if missing <= 0 else None


def _pixel_checksum(body: bytes, filler: bytes) -> int:
    # A scan that stops just before a restart marker goes on only after that marker, so offer all eight.
    tail = filler + b"".join(bytes([0xFF, restart]) + filler for restart in range(0xD0, 0xD8))
    with pillow_errors():
        pixels = Image.open(io.BytesIO(body + tail + _END_MARKER), formats=["JPEG"]).tobytes()
    return zlib.crc32(pixels)
