"""The names of the output formats."""

from pathlib import PurePath

FORMATS = ("text", "jsonl", "csv", "coco", "sidecar", "xmp", "vtt", "srt")
SUBTITLES = ("vtt", "srt")
SIDECARS = ("sidecar", "xmp")
UNTIMED = ("coco", *SIDECARS)  # they have room for one caption a file

_BY_SUFFIX = {".jsonl": "jsonl", ".csv": "csv", ".json": "coco", ".vtt": "vtt", ".srt": "srt"}


def format_for(output: PurePath | None) -> str:
    """The format that an output's name implies."""
    return _BY_SUFFIX.get(output.suffix.lower(), "text") if output else "text"
