"""Finds and recognises lines of text, with the PP-OCR models that RapidOCR's wheel holds."""

import logging
import math
import re
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from PIL import Image

from limner.errors import ModelError, UsageError, first_line, install_hint
from limner.reading.lines import Line
from limner.reading.recognition import recognise
from limner.reading.scripts import is_among_foreign, is_misread
from limner.runtime.graphs import open_session

# Lines are found at no more than this size, and then cut from the picture itself.
_MOST_PIXELS, _LONGEST_SIDE = 2_100_000, 8000
_SMALL_SIDE = 320  # At this size, letters that fill the picture are as large as the detector expects.
_MOST_ENLARGED, _ENLARGED_SIDE = 1.5, 960
_GLANCE_SIDE = 192
_STRIDE = 32  # The detector takes multiples of this.
_FEW_LINES = 4
_LEAST_SCORE = 0.8
_ICON = re.compile(r"^[\u2190-\u9fff](?=[ -~]{3}[ -\u2026]*$)")  # One before a label is read as a symbol.
_opening = Lock()


def is_installed() -> bool:
    return find_spec("rapidocr") is not None


def require_ocr() -> None:
    if not is_installed():
        raise UsageError(f"reading text needs an extra: {install_hint('read')}")


def shows_text(thumbnail: np.ndarray) -> bool:
    """Whether the detector finds anything like text in a small RGB array. It is the cheap first look."""
    small = Image.fromarray(thumbnail).resize((_GLANCE_SIDE, _GLANCE_SIDE), Image.Resampling.BICUBIC)
    return _models()[0](_as_bgr(small)).boxes is not None


def read_lines(picture: Image.Image) -> list[Line]:
    """Return the lines that can be read with some confidence in an upright RGB picture."""
    side = max(picture.size)
    scale = max(1, min(_MOST_ENLARGED, _ENLARGED_SIDE / side))
    scale = min(scale, math.sqrt(_MOST_PIXELS / (picture.width * picture.height)), _LONGEST_SIDE / side)
    tries = [_read_at(picture, scale)]
    if len(_legible(tries[0])) <= _FEW_LINES and side > _SMALL_SIDE:
        # Very large letters, as of a wordmark, are missed or found in pieces.
        tries.append(_read_at(picture, _SMALL_SIDE / side))
    among_foreign = any(map(is_among_foreign, tries))
    lines = max(map(_legible, tries), key=_amount_read)
    return [each for each in lines if not is_misread(each, among_foreign, len(lines) <= _FEW_LINES)]


def _amount_read(lines: list[Line]) -> float:
    return sum(len(each.text.replace(" ", "")) * each.score for each in lines if each.has_word)


def _read_at(picture: Image.Image, scale: float) -> list[Line]:
    pixels = _as_bgr(picture)
    return [_recognise(pixels, box) for box in _find_boxes(picture, scale)]


def _legible(lines: list[Line]) -> list[Line]:
    # An icon is often read as a mark or as one Chinese character.
    return [
        each
        for each in lines
        if each.score >= _LEAST_SCORE and (each.has_word or re.search("[0-9A-Za-z]", each.text))
    ]


def _find_boxes(picture: Image.Image, scale: float) -> np.ndarray:
    """Return [lines, 4, 2]: the corners of each line, clockwise from the top left."""
    small = picture.resize([max(1, round(side * scale)) for side in picture.size], Image.Resampling.BICUBIC)
    # Text that touches the edge is found only with a margin around it.
    margin = _STRIDE // 2
    padding = [(margin, margin + -side % _STRIDE) for side in (small.height, small.width)]
    found = _models()[0](np.pad(_as_bgr(small), [*padding, (0, 0)], mode="median", stat_length=2)).boxes
    if found is None:
        return np.zeros((0, 4, 2), np.float32)
    boxes = ((found - margin) / scale).clip(0, picture.size).astype(np.float32)
    return boxes[np.linalg.norm(boxes[:, [1, 3]] - boxes[:, :1], axis=2).min(axis=1) >= 4]


def _recognise(pixels: np.ndarray, box: np.ndarray) -> Line:
    from rapidocr.utils.process_img import get_rotate_crop_image

    along, across = box[1] - box[0], box[3] - box[0]
    width, height = math.hypot(*along), math.hypot(*across)
    slope = abs(math.degrees(math.atan2(along[1], along[0])))
    crop = get_rotate_crop_image(pixels, box)
    crops = [crop]
    if height >= 1.5 * width:  # It was laid on its side, and may run up or down.
        crops.append(np.ascontiguousarray(crop[::-1, ::-1]))
        slope = 90 - slope
    score, text, least_score, unread = max(recognise(_models()[1], each) for each in crops)
    (left, top), (right, bottom) = box.min(axis=0).tolist(), box.max(axis=0).tolist()
    text = " ".join(_ICON.sub("", text).split())
    return Line(text, score, left, top, right, bottom, min(width, height), slope, least_score, unread)


def _as_bgr(picture: Image.Image) -> np.ndarray:
    return np.ascontiguousarray(np.asarray(picture)[..., ::-1])


def _models() -> tuple[Any, Any]:
    with _opening:
        return _open_models()


@cache
def _open_models() -> tuple[Any, Any]:
    """Return the detector and the recogniser. They are handed open sessions, so RapidOCR fetches nothing."""
    require_ocr()
    try:
        from omegaconf import DictConfig
        from rapidocr import EngineType
        from rapidocr.ch_ppocr_det import TextDetector
        from rapidocr.ch_ppocr_rec import TextRecognizer
    except ImportError as error:
        raise ModelError(f"RapidOCR does not load ({first_line(error)}): {install_hint('read')}") from None
    logging.getLogger("RapidOCR").setLevel(logging.ERROR)

    def settings(model: str, **more: Any) -> DictConfig:
        path = Path(str(files("rapidocr") / "models" / f"PP-OCRv6_{model}_small.onnx"))
        engine: dict[Any, Any] = {
            "engine_type": EngineType.ONNXRUNTIME,
            "session": open_session(path, optimize=True),
        }
        return DictConfig(engine | more, flags={"allow_objects": True})

    detector = settings("det", limit_type="max", limit_side_len=2 * _LONGEST_SIDE)
    recogniser = settings("rec", lang_type="ch", font_path=None, rec_batch_num=1, rec_img_shape=[3, 48, 96])
    return TextDetector(detector), TextRecognizer(recogniser)
