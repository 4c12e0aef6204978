"""Small JPEGs of pictures and of videos' frames, for people to look at."""

import base64
import io

from PIL import Image

from limner.media.reader import Source, read_media


def read_preview(source: Source, side: int) -> bytes:
    """Return an image, or a video's middle frame, with no side longer than `side`."""
    [picture] = read_media(source, 1, side).frames
    picture.thumbnail((side, side))
    return as_jpeg(picture)


def as_jpeg(picture: Image.Image) -> bytes:
    picture.info.clear()  # Drop the original's metadata, because a preview may be shared.
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=85)
    return content.getvalue()


def as_data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
