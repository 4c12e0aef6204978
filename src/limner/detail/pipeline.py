"""What follows an image's short caption if its text is to be read: the quotation, and then any detail."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from limner.captions import Caption
from limner.encoder.images import Embedding, Frames
from limner.errors import MediaError
from limner.loading.models import Model
from limner.media.reader import Source, read_media
from limner.options import CaptionOptions
from limner.reading.picture import Picture
from limner.reading.reader import read_picture
from limner.review.quoting import quote
from limner.writers.detail import Seen, describe, wants_detail

if TYPE_CHECKING:
    from limner.pytorch.vlm import VisionLanguageModel

READING_SIDE = 1600  # For its text, a JPEG is decoded at a fraction of its size only if each side keeps this.
_MOST_PIXELS = 16_000_000


def with_text(
    model: "Model | VisionLanguageModel",
    items: Sequence[Frames | Embedding],
    embeddings: Sequence[Embedding],
    captions: Sequence[Caption | MediaError],
    options: CaptionOptions,
) -> list[Caption | MediaError]:
    """Quote each picture's text in its caption, and then have those that need it described in detail."""
    results = list(captions)
    wanted: dict[int, Seen] = {}
    for at, (item, caption) in enumerate(zip(items, captions, strict=True)):
        if isinstance(caption, MediaError):
            continue
        assert isinstance(item, Frames) and item.original
        picture = Picture(item.pixels[0], item.original)
        if isinstance(model, Model) and model.has_check:
            clues = embeddings[at].vector, model.decoder.evidence(embeddings[at]), partial(_vector, model)
            picture = Picture(item.pixels[0], item.original, *clues)
        try:
            reading = read_picture(picture, is_thorough=wants_detail(caption, options))
            results[at] = caption = quote(caption, reading, options)
            if wants_detail(caption, options):
                picture.original()  # If the file has gone meanwhile, only this picture fails.
                wanted[at] = picture, reading, caption
        except MediaError as error:
            results[at] = error
    for at, caption in zip(wanted, describe(list(wanted.values()), options, model.engine), strict=True):
        results[at] = caption
    return results


def read_original(source: Source) -> Image.Image:
    """Return a picture of its own, upright, and at full size unless that is more than reading can use."""
    picture = source if isinstance(source, Image.Image) else read_media(source, 1, READING_SIDE).frames[0]
    return picture.reduce(math.ceil(math.sqrt(picture.width * picture.height / _MOST_PIXELS)))


def _vector(model: Model, image: Image.Image) -> np.ndarray:
    return model.embed([Frames(model.fit([image]), "image")])[0].vector
