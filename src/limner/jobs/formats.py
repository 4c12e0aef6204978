"""The names of the output formats. The command line imports this module, so it must load quickly."""

from pathlib import PurePath

FORMATS = ("text", "jsonl", "csv", "coco", "sidecar", "xmp", "vtt", "srt")
SUBTITLES = ("vtt", "srt")
SIDECARS = ("sidecar", "xmp")
UNTIMED = ("coco", *SIDECARS)  # These hold one caption for each file, so they cannot hold segments.

_BY_SUFFIX = {".jsonl": "jsonl", ".csv": "csv", ".json": "coco", ".vtt": "vtt", ".srt": "srt"}


def format_for(output: PurePath | None) -> str:
    """Return the format that the output's extension implies, or text if it implies none."""
    return _BY_SUFFIX.get(output.suffix.lower(), "text") if output else "text"
