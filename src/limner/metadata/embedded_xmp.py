"""Finds and replaces the XMP packet inside a JPEG or a PNG. Every other byte stays in its place."""

import struct
import zlib
from contextlib import suppress
from dataclasses import dataclass

from PIL import ExifTags

from limner.errors import MediaError
from limner.media import png
from limner.metadata.devices import is_placeholder

_JPEG, _PNG = b"\xff\xd8\xff", png.SIGNATURE
SIGNATURES = (_JPEG, _PNG)
_JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_PNG_XMP = b"XML:com.adobe.xmp\0"
_APP0, _APP1, _APP2, _APP11, _START_OF_SCAN = 0xE0, 0xE1, 0xE2, 0xEB, 0xDA
_USE_A_SIDECAR = "; leave out --embed for this file"


@dataclass(frozen=True)
class Slot:
    """`content[start:end]` holds the file's `packet` or, if it has none, is an empty place for one."""

    content: bytes
    start: int
    end: int
    packet: bytes

    def filled_with(self, packet: bytes) -> bytes:
        """Return the whole file with another packet."""
        if self.content.startswith(_PNG):
            body = b"iTXt" + _PNG_XMP + bytes(4) + packet
            part = (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
        elif (length := 2 + len(_JPEG_XMP) + len(packet)) < 2**16:
            part = bytes([0xFF, _APP1]) + length.to_bytes(2) + _JPEG_XMP + packet
        else:
            raise MediaError(f"its XMP would be too long for a JPEG{_USE_A_SIDECAR}")
        return self.content[: self.start] + part + self.content[self.end :]


def find_slot(content: bytes) -> Slot:
    try:
        return _in_png(content) if content.startswith(_PNG) else _in_jpeg(content)
    except (IndexError, ValueError, zlib.error):
        raise MediaError(f"it is too irregular to hold XMP{_USE_A_SIDECAR}") from None


def without_placeholder(content: bytes) -> bytes:
    """Return a JPEG with EXIF's description emptied in place. Photo managers would prefer a device's text."""
    header = content.find(b"Exif\0\0", 0, 2**17) + 6
    if header < 6 or not content.startswith(_JPEG):
        return content
    order = "<" if content.startswith(b"II", header) else ">"
    with suppress(struct.error):
        [directory] = struct.unpack_from(f"{order}I", content, header + 4)
        [count] = struct.unpack_from(f"{order}H", content, header + directory)
        for entry in range(header + directory + 2, header + directory + 2 + 12 * count, 12):
            tag, _, length, offset = struct.unpack_from(f"{order}HHII", content, entry)
            start = header + offset if length > 4 else entry + 8
            text = content[start : start + length].strip(b"\0 ").decode("latin-1")
            if tag == ExifTags.Base.ImageDescription and (not text or is_placeholder(text)):
                return (
                    content[:start] + bytes(len(content[start : start + length])) + content[start + length :]
                )
    return content


def _in_jpeg(content: bytes) -> Slot:
    slot, at, has_offsets = Slot(content, 2, 2, b""), 2, False
    while (marker := content[at + 1]) != _START_OF_SCAN:
        if content[at] != 0xFF:
            raise ValueError
        is_padding = marker == 0xFF
        end = at + 1 if is_padding else at + 2 + int.from_bytes(content[at + 2 : at + 4])
        body = content[at + 4 : end]
        if marker == _APP11 and b"c2pa" in body:
            raise MediaError(f"XMP would break its content credentials{_USE_A_SIDECAR}")
        if marker == _APP1 and body.startswith(_JPEG_XMP):
            if has_offsets:
                raise MediaError(f"XMP would move the further pictures in the file{_USE_A_SIDECAR}")
            slot = Slot(content, at, end, body.removeprefix(_JPEG_XMP).rstrip(b"\0"))
        elif marker in (_APP0, _APP1) and slot.start == slot.end == at:  # JFIF and EXIF must stay first.
            slot = Slot(content, end, end, b"")
        has_offsets |= marker == _APP2 and body.startswith(b"MPF\0")
        at = end
    return slot


def _in_png(content: bytes) -> Slot:
    at = len(_PNG)
    slot = None
    while (name := content[at + 4 : at + 8]) != b"IEND":
        end = at + 12 + int.from_bytes(content[at : at + 4])
        if end > len(content):
            raise ValueError
        if name == b"caBX":
            raise MediaError(f"XMP would break its content credentials{_USE_A_SIDECAR}")
        if name == b"iTXt" and content.startswith(_PNG_XMP, at + 8):
            body = content[at + 8 + len(_PNG_XMP) : end - 4]
            text = body[2:].split(b"\0", 2)[2]  # A language and a translated name come before it.
            slot = Slot(content, at, end, _unpacked(text) if body[0] else text)
        slot = slot or Slot(content, end, end, b"")  # That is after the header, which must stay first.
        at = end
    if slot is None:
        raise ValueError
    return slot


def _unpacked(text: bytes) -> bytes:
    unpacker = zlib.decompressobj()
    packet = unpacker.decompress(text, png.text_limit())
    if unpacker.unconsumed_tail:
        raise png.too_much_text()
    return packet
