"""Size limits, checked from a file's header before any pixel is decoded."""

from dataclasses import dataclass

from limner.environment import limit
from limner.errors import MediaError


@dataclass(frozen=True)
class PixelLimit:
    subject: str
    variable: str
    default_megapixels: int

    @property
    def pixels(self) -> int:
        return limit(self.variable, self.default_megapixels) * 10**6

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
