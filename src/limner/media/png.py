"""Limits a PNG's texts and colour profile, which may unpack to a thousand times their size."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from PIL import PngImagePlugin

from limner.environment import limit
from limner.errors import MediaError

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_VARIABLE = "LIMNER_MAX_PNG_TEXT_MIB"
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")
_PASSES = 4  # Pillow counts an animation's texts again each time that it goes through the frames.
_STEP = 4096  # This many bytes unpack to about 4 MiB at most.


def text_limit() -> int:
    """How many bytes a PNG's texts and colour profile may take together, once they are unpacked."""
    return limit(_VARIABLE, 64) << 20


def too_much_text() -> MediaError:
    return MediaError(
        f"its texts and colour profile are past the limit of {text_limit() >> 20} MiB for a PNG; "
        f"set {_VARIABLE} to raise it"
    )


def raise_pillows_limits() -> None:
    """Pillow allows 1 MiB a chunk. Its limits hold for the whole process, so they are never lowered."""
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, text_limit())
    PngImagePlugin.MAX_TEXT_MEMORY = max(PngImagePlugin.MAX_TEXT_MEMORY, _PASSES * text_limit())


def check_text(file: BinaryIO) -> None:
    """Refuse a PNG that is past the limit, before Pillow unpacks any of it. Damage is left for Pillow."""
    room = text_limit()
    for name, length in _text_chunks(file):
        if length > room:
            raise too_much_text()
        body = file.read(length)
        packed = _packed_part(name, body)
        room -= length - len(packed)
        unpacker = zlib.decompressobj()
        with suppress(zlib.error):
            for start in range(0, len(packed), _STEP):
                room -= len(unpacker.decompress(packed[start : start + _STEP]))
                if room < 0:
                    raise too_much_text()
                if unpacker.eof:
                    break


def _text_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield the name and the length of each whole chunk that counts, with the file at its body."""
    size, position = file.seek(0, os.SEEK_END), len(SIGNATURE)
    while True:
        file.seek(position)
        header = file.read(8)
        length, name = int.from_bytes(header[:4]), header[4:]
        if name == b"IEND" or not name.isalnum() or position + 8 + length > size:
            return
        if name in _TEXT_CHUNKS:
            yield name, length
        position += 12 + length


def _packed_part(name: bytes, body: bytes) -> bytes:
    rest = body.partition(b"\0")[2]  # A keyword comes first.
    if name in (b"zTXt", b"iCCP"):
        return rest[1:]
    if name == b"iTXt" and any(rest[:1]):
        return rest[2:].split(b"\0", 2)[-1]  # A language and a translated keyword come before the text.
    return b""
