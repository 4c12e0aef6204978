"""Any image or video in, upright sRGB frames out."""

from limner.media.preprocess import fit_frames
from limner.media.reader import Media, Source, read_media, source_path
from limner.media.walk import find_media, is_media_name

__all__ = ["Media", "Source", "find_media", "fit_frames", "is_media_name", "read_media", "source_path"]
