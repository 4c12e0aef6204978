"""Any image or video in, upright sRGB frames out."""

from limner.media.preprocess import fit_frames
from limner.media.reader import Media, Source, guess_kind, read_media, source_path

__all__ = ["Media", "Source", "fit_frames", "guess_kind", "read_media", "source_path"]
