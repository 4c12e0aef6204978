"""Any image or video in, upright sRGB frames out."""

from limner.media.preprocess import fit_frames
from limner.media.reader import Media, Source, guess_kind, read_media, read_parts, source_path
from limner.media.shots import SegmentLengths

__all__ = [
    "Media",
    "SegmentLengths",
    "Source",
    "fit_frames",
    "guess_kind",
    "read_media",
    "read_parts",
    "source_path",
]
