"""Small helpers for text that several packages share."""

import re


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


def without_place(name: str) -> str:
    """Cut a path that is absolute, or that climbs, to its last part. It may be another system's."""
    parts = re.split(r"[/\\]", name)
    if parts[0] and not parts[0].startswith("~") and not parts[0].endswith(":") and ".." not in parts:
        return name
    return next(filter(None, reversed(parts)), "")
