"""Size limits, checked from a file's header before any pixel is decoded."""

import os
from dataclasses import dataclass

from limner.errors import MediaError, UsageError


@dataclass(frozen=True)
class PixelLimit:
    subject: str
    variable: str
    default_megapixels: float

    @property
    def pixels(self) -> int:
        setting = os.environ.get(self.variable) or self.default_megapixels
        try:
            return int(float(setting) * 1e6)
        except (ValueError, OverflowError):
            raise UsageError(f"{self.variable} must be a number of megapixels, not {setting!r}") from None

    def check(self, width: int, height: int) -> None:
        if width * height > self.pixels:
            raise self.exceeded(f"{width}x{height}")

    def exceeded(self, size: str = "its size") -> MediaError:
        return MediaError(
            f"{size} is past the limit of {self.pixels / 1e6:g} megapixels for {self.subject}; "
            f"set {self.variable} to raise it"
        )


IMAGE_LIMIT = PixelLimit("an image", "LIMNER_MAX_IMAGE_MEGAPIXELS", 250)
FRAME_LIMIT = PixelLimit("a video frame", "LIMNER_MAX_FRAME_MEGAPIXELS", 36)  # 8K is up to 8192x4320
