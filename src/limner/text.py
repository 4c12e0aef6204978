"""Small helpers for text that several packages share."""

import re
import textwrap

_LONGEST_ALT_TEXT = 250  # characters, as IPTC allows


def printable(text: str) -> str:
    """Spell out control characters and stray bytes, so that the text is one line and safe for a terminal."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]",
        lambda match: ascii(match[0])[1:-1],
        text,
    )


def name_some(names: list[str], most: int = 5) -> str:
    """List the first few names and count the rest, for a one-line message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def as_valid_text(text: str) -> str:
    """Replace what UTF-8 cannot hold, and zero bytes, so that a database or a tokenizer takes the text."""
    return text.encode(errors="replace").decode().replace("\0", " ")


def as_alt_text(text: str) -> str:
    """Cut a text that is too long for alt text: after a word or, in a script without spaces, anywhere."""
    if len(text) <= _LONGEST_ALT_TEXT:
        return text
    short = textwrap.shorten(text, _LONGEST_ALT_TEXT, placeholder="…")
    return short if len(short) > _LONGEST_ALT_TEXT / 2 else text[: _LONGEST_ALT_TEXT - 1] + "…"


def without_place(name: str) -> str:
    """Cut a path that is absolute, or that climbs, to its last part. It may be another system's."""
    parts = re.split(r"[/\\]", name)
    if parts[0] and not parts[0].startswith("~") and not parts[0].endswith(":") and ".." not in parts:
        return name
    return next(filter(None, reversed(parts)), "")
