"""Reads the text of EXIF, IPTC and a video's tags, by the Metadata Working Group's guidelines (2.0).

None of them reliably states its encoding. The guidelines take bytes that are valid UTF-8 for that, and
others for a local encoding. Here that is Windows-1252, which ExifTool writes by default.
"""

import codecs
from collections.abc import Mapping, Sequence

from PIL.PngImagePlugin import iTXt

Tag = tuple[int, int]
_CHARACTER_SET, _UTF_8 = (1, 90), b"\x1b%G"
_SHORTEST_LIMIT = 60  # IPTC cuts a keyword at 64 bytes, and some programs at the character before.


def as_text(value: object, is_utf_8: bool = False) -> str:
    """Decode a field. One that is known to be in UTF-8 may have been cut in the middle of a character."""
    if isinstance(value, iTXt):
        return value.strip("\0 ")
    if isinstance(value, str):
        value = value.encode("latin-1")  # That undoes Pillow's decoding.
    if not isinstance(value, bytes):
        return ""
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(value, final=not is_utf_8)
    except UnicodeDecodeError:
        text = value.decode("cp1252", errors="ignore")
    return text.strip("\0 ")


def comment_text(value: object) -> str:
    """Decode EXIF's user comment, whose first eight bytes should name its encoding."""
    if not isinstance(value, bytes):
        return as_text(value)
    name, body = value[:8].rstrip(b"\0 "), value[8:]
    if name == b"UNICODE":
        return _utf_16_text(body[: len(body) // 2 * 2]).strip("\0 \ufeff")
    if name == b"JIS":
        return body.decode("iso2022_jp" if b"\x1b" in body else "shift_jis", "replace").strip("\0 ")
    return as_text(body if name in (b"ASCII", b"") else value)


def _utf_16_text(body: bytes) -> str:
    """Programs disagree on the byte order. A script's letters share few high bytes, and are all assigned."""

    def oddity(text: str) -> tuple[int, int]:
        letters = text.strip("\0")
        return (
            sum(not (each.isprintable() or each.isspace() or each == "\ufeff") for each in letters),
            len({ord(each) >> 8 for each in letters}),
        )

    return min((body.decode(order, "replace") for order in ("utf-16-le", "utf-16-be")), key=oddity)


def iptc_texts(iptc: Mapping[Tag, bytes | list[bytes]], tag: Tag, known: Sequence[str]) -> list[str]:
    """Return a field's texts, without those that are only what IPTC could hold of a `known` one."""
    values = iptc.get(tag) or []
    is_utf_8 = iptc.get(_CHARACTER_SET) == _UTF_8
    texts = [as_text(each, is_utf_8) for each in (values if isinstance(values, list) else [values])]
    return [text for text in texts if not any(_is_copy(text, each) for each in known)]


def _is_copy(text: str, original: str) -> bool:
    forms = (original, original.encode("cp1252", errors="replace").decode("cp1252"))  # "Łódź" becomes "?ód?".
    may_be_cut = len(text.encode()) >= _SHORTEST_LIMIT
    # ExifTool puts a full stop in place of half a character.
    return any(form.startswith(text.rstrip(".")) if may_be_cut else form == text for form in forms)
