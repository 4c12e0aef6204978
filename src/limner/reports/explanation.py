"""Draw an explanation: for each word, a tile of an image or a row of a video's frames."""

import io
import math
import textwrap
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from limner.captions import Explanation
from limner.store.user_files import write_user_file

_SOFTWARE = "limner explain"
_TILE, _GAP, _LINE, _COLUMNS = 224, 12, 28, 5
_FRAME, _STEP, _WORD = 164, 64, 150  # These are the widths of the table's columns, in pixels.
_INK = (24, 24, 27)
_SHADE = np.array([29, 78, 216])


def write_explanation(explanation: Explanation, path: Path) -> None:
    is_image = all(each.regions is not None for each in explanation.words)
    body = _tiles(explanation) if is_image else _table(explanation)
    lines = textwrap.wrap(explanation.caption.text, (body.width - 2 * _GAP) // 11)
    sheet = Image.new("RGB", (body.width, body.height + len(lines) * _LINE + _GAP), "white")
    for number, line in enumerate(lines):
        _write(sheet, (_GAP, _GAP + number * _LINE), line, size=20)
    sheet.paste(body, (0, sheet.height - body.height))
    content = io.BytesIO()
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", _SOFTWARE)
    notes.add_itxt("Description", explanation.caption.text)
    sheet.save(content, "PNG", pnginfo=notes)
    write_user_file(path, content.getvalue())


def is_explanation(path: Path) -> bool:
    with suppress(OSError, Image.DecompressionBombError), Image.open(path, formats=["PNG"]) as picture:
        return picture.info.get("Software") == _SOFTWARE
    return False


def _tiles(explanation: Explanation) -> Image.Image:
    words = explanation.words
    picture = explanation.pictures[0].copy()
    picture.thumbnail((_TILE, _TILE))
    width, height = _TILE + _GAP, picture.height + _LINE + _GAP
    columns = max(2, min(_COLUMNS, len(words)))
    rows = math.ceil(len(words) / columns)
    sheet = Image.new("RGB", (_GAP + columns * width, _GAP + rows * height), "white")
    for number, word in enumerate(words):
        left, top = _GAP + number % columns * width, _GAP + number // columns * height
        _write(sheet, (left, top), word.word[:22])
        assert word.regions is not None
        sheet.paste(_spotlight(picture, word.regions, word.regions.max()), (left, top + _LINE))
    return sheet


def _spotlight(picture: Image.Image, regions: np.ndarray, brightest: float) -> Image.Image:
    """Darken the picture everywhere but in the regions that the word rests on."""
    light = np.sqrt(regions / max(brightest, 1e-12))
    mask = Image.fromarray((40 + 215 * light).astype(np.uint8)).resize(picture.size, Image.Resampling.BICUBIC)
    return Image.composite(picture, Image.new("RGB", picture.size), mask)


def _table(explanation: Explanation) -> Image.Image:
    thumbnails = [picture.copy() for picture in explanation.pictures]
    for thumbnail in thumbnails:
        thumbnail.thumbnail((_FRAME - 4, _FRAME - 4))
    steps = max(len(each.steps) for each in explanation.words if each.steps is not None)
    steps_left = _WORD + len(thumbnails) * _FRAME + 2 * _GAP
    tall = thumbnails[0].height
    row = tall + _LINE + _GAP
    size = (steps_left + steps * _STEP + _GAP, row * (len(explanation.words) + 1) - _LINE + _GAP)
    sheet = Image.new("RGB", size, "white")
    for number, thumbnail in enumerate(thumbnails):
        sheet.paste(thumbnail, (_WORD + number * _FRAME, _GAP))
    for number in range(steps):
        _write(sheet, (steps_left + number * _STEP + 4, max(0, tall - _GAP)), f"step {number + 1}", size=14)
    for number, word in enumerate(explanation.words):
        assert word.frames is not None and word.steps is not None and word.frame_regions is not None
        top = tall + 2 * _GAP + number * row
        _write(sheet, (_GAP, top + tall // 2), word.word[:14])
        for place, (thumbnail, regions) in enumerate(zip(thumbnails, word.frame_regions, strict=True)):
            lit = _spotlight(thumbnail, regions, word.frame_regions.max())
            sheet.paste(lit, (_WORD + place * _FRAME, top))
        _cells(sheet, word.frames, _WORD, top + tall + 2, _FRAME)
        _cells(sheet, word.steps, steps_left, top + tall + 2, _STEP)
    return sheet


def _cells(sheet: Image.Image, shares: np.ndarray, left: int, top: int, width: int) -> None:
    for number, share in enumerate(shares):
        x = left + number * width
        depth = min(1, share * len(shares) / 3)  # The shade is darkest at three times an even share.
        colour = tuple(int(each) for each in 255 - depth * (255 - _SHADE))
        ImageDraw.Draw(sheet).rectangle((x, top, x + width - 5, top + _LINE - 3), fill=colour)
        ink = (255, 255, 255) if depth > 0.65 else _INK
        _write(sheet, (x + 6, top + 4), f"{share:.0%}", size=14, ink=ink)


def _write(
    sheet: Image.Image, place: tuple[int, int], text: str, size: int = 17, ink: tuple[int, int, int] = _INK
) -> None:
    font: ImageFont.FreeTypeFont | ImageFont.ImageFont
    try:
        font = ImageFont.truetype("DejaVuSans.ttf", size)  # It covers more scripts than Pillow's font.
    except OSError:
        font = ImageFont.load_default(size)
    ImageDraw.Draw(sheet).text(place, text, fill=ink, font=font)
