"""The results of captioning and of explaining."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from limner.config import Kind

if TYPE_CHECKING:
    from limner.reading.reader import Reading


@dataclass(frozen=True)
class Word:
    """One word of a caption.

    Attributes:
        text: The word as the caption shows it, with any punctuation that touches it.
        probability: The product of its tokens' probabilities. It is 1 for the words of a prefix.
    """

    text: str
    probability: float


@dataclass(frozen=True)
class Candidate:
    """One wording that a model offers.

    Attributes:
        text: The caption.
        confidence: The geometric mean of its tokens' probabilities. It says how expected the wording is,
            and is not the chance that the caption is true.
        words: The caption's words, each with its probability. A vision-language model gives none.
        support: The estimated chance, from 0 to 1, that the caption says nothing false. It is None from a
            model that has no check.
        usable: The estimated chance that the caption is true and also says enough to serve as alt text. It
            is at most the support, and None where the check has not rated these words. No record holds it.
    """

    text: str
    confidence: float
    words: tuple[Word, ...] = field(default=(), kw_only=True, compare=False, repr=False)
    support: float | None = field(default=None, kw_only=True)
    usable: float | None = field(default=None, kw_only=True, compare=False, repr=False)

    def to_record(self) -> dict[str, Any]:
        """Return the wording as JSON data."""
        rated = {} if self.support is None else {"support": self.support}
        return {"caption": self.text, "confidence": self.confidence} | rated


@dataclass(frozen=True)
class Caption(Candidate):
    """A model's best wording for an image, a video or one segment of a video.

    Attributes:
        kind: Whether the input was an "image" or a "video".
        model: The name of the model that wrote it.
        path: The input's path, or None if it was not given as one.
        start: Where the segment starts, in seconds. It is None unless the caption is a segment's.
        end: Where the segment ends, in seconds.
        alternatives: The next best wordings, if `CaptionOptions.count` asked for more than one.
        keywords: What the picture may show, best first. It is None unless `CaptionOptions.keywords` is set.
        form: What the picture is: "photo", "painting", "chart", "screenshot", "blank" and so on. It is None
            from a model that has no check.
        picture_text: The text in the picture, in reading order, with a line for each row. It is None unless
            `CaptionOptions.read` is set and there is some. A record calls it `text`.
        vector: The embedding at unit length. It is None from a vision-language model, and no record holds it.
        reading: The lines of `picture_text`, with their places. No record holds it.
    """

    kind: Kind
    model: str
    path: str | None = None
    start: float | None = None
    end: float | None = None
    alternatives: tuple[Candidate, ...] = ()
    keywords: tuple[str, ...] | None = None
    form: str | None = None
    picture_text: str | None = None
    vector: np.ndarray | None = field(default=None, compare=False, repr=False)
    reading: "Reading | None" = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return self.text

    def to_record(self) -> dict[str, Any]:
        """Return the caption as one line of JSONL output."""
        record = {"path": self.path, "kind": self.kind, **super().to_record(), "model": self.model}
        if self.form is not None:
            record["form"] = self.form
        if self.picture_text is not None:
            record["text"] = self.picture_text
        if self.keywords is not None:
            record["keywords"] = list(self.keywords)
        if self.alternatives:
            record["alternatives"] = [each.to_record() for each in self.alternatives]
        return record if self.start is None else record | {"start": self.start, "end": self.end}


@dataclass(frozen=True)
class WordEvidence:
    """What one word rests on. Each array holds shares that sum to 1.

    Attributes:
        word: The word, as the model learned it.
        regions: From an image model: [rows, columns] over the picture. All are 0 if no region supports it.
        frames: From a video model: a share for each frame.
        steps: From a video model: a share for each step of its encoder.
        frame_regions: From a video model: [frames, rows, columns]. A frame's regions divide its share.
    """

    word: str
    regions: np.ndarray | None = None
    frames: np.ndarray | None = None
    steps: np.ndarray | None = None
    frame_regions: np.ndarray | None = None

    def to_record(self) -> dict[str, Any]:
        arrays = {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        found = {name: each.astype(float).round(5).tolist() for name, each in arrays.items()}
        return {"word": self.word} | found


@dataclass(frozen=True)
class Explanation:
    """A caption, and what each of its words rests on.

    Attributes:
        caption: The caption that is explained.
        pictures: The frames that the model saw, cropped as it saw them.
        words: What each word rests on: the regions of an image, or a video's frames, regions and steps.
    """

    caption: Caption
    pictures: list[Image.Image]
    words: list[WordEvidence]


def join_equal_neighbours(segments: Iterable[Caption]) -> Iterator[Caption]:
    """Join the neighbours that have the same text.

    The confidence is the mean over time of theirs, and the support is the least.
    """
    for _, group in groupby(segments, key=lambda each: each.text):
        first, *others = run = list(group)
        if not others:
            yield first
            continue
        lengths = [(each.end or 0) - (each.start or 0) for each in run]
        confidence = fmean([each.confidence for each in run], lengths)
        least = min(run, key=lambda each: each.support or 0)
        yield replace(least, confidence=confidence, start=first.start, end=others[-1].end)
