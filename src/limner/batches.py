"""Reads sources into batches for a pair of models, and has threads work on several at once."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

from PIL import Image

from limner.captions import Caption
from limner.encoder.images import Embedding, Frames
from limner.environment import usable_cores
from limner.errors import MediaError, UnsuitedOptionsError, UsageError
from limner.loading.pair import ModelPair
from limner.media.fitted import read_fitted, read_fitted_parts
from limner.media.images import fit_frames
from limner.media.moments import Moment
from limner.media.prefetch import map_ahead, map_overlapping
from limner.media.reader import Source, guess_kind, read_media, rereadable, source_path
from limner.media.shots import Part, SegmentLengths
from limner.options import CaptionOptions
from limner.pipeline import describe

log = logging.getLogger(__name__)

Item = Frames | Embedding | MediaError  # A file that could not be read keeps its place as an error.
_CACHED_BATCH = 64
_MOST_READERS = 8  # Each reading thread may hold a picture at its full size.
_READING_SIDE = (
    1600  # For its text, a JPEG is decoded at a fraction of its size only if each side keeps this.
)
_MOST_PIXELS_READ = 16_000_000


@dataclass(frozen=True)
class Batches:
    """Captions sources under one set of options, which the models have accepted.

    With `isolated`, files that are named by a string are decoded in helper processes. One that crashes its
    decoder is then a MediaError, and does not end the program.
    """

    models: ModelPair
    options: CaptionOptions
    isolated: bool = False

    def caption(self, batch: Sequence[Item]) -> list[Caption | MediaError]:
        """Give each item to the model for its kind, keeping their order."""
        captions: dict[Item, Caption | MediaError] = {}
        for kind, model in self.models.by_kind.items():
            items = [each for each in batch if not isinstance(each, MediaError) and each.kind == kind]
            if items and (refusal := self.models.refusal(kind, self.options)):
                captions |= {item: UnsuitedOptionsError(str(refusal), item.path) for item in items}
            elif items:
                captions.update(zip(items, describe(model, items, self.options), strict=True))
                if self.options.read and kind == "video":
                    flag = "--detail" if self.options.detail else "--read"
                    self.models.warn_once(f"{flag} is for images, so videos go without it")
        return [each if isinstance(each, MediaError) else captions[each] for each in batch]

    def caption_all(self, sources: Iterable[Source | Embedding], size: int) -> Iterator[Caption | MediaError]:
        # An iterator may be a camera's frames, whose captions must not wait for further ones.
        at_once = self._at_once(size) if isinstance(sources, Sequence) else 1
        return chain.from_iterable(map_overlapping(self.caption, self._read_batches(sources, size), at_once))

    def caption_cached(self, paths: Sequence[Path | Moment]) -> Iterator[Caption | MediaError]:
        """Like `caption_all`, but keep the embeddings in the feature cache."""
        if self.options.read:  # Text is read from the pixels, which the cache does not hold.
            yield from self.caption_all(paths, self.models.batch_size)
            return
        for start in range(0, len(paths), _CACHED_BATCH):
            yield from self.caption(self._read_cached(paths[start : start + _CACHED_BATCH]))

    def caption_parts(self, source: Source, lengths: SegmentLengths) -> Iterator[Caption]:
        """Yield the caption of each part of a video, with its times. An image gives its one, without.

        A video of one part is read as a whole, so that it has the same caption however that is asked for.
        """
        model, source = self.models.video, rereadable(source)

        def caption(item: Item, part: Part | None = None) -> Caption:
            [result] = self.caption([item])
            if isinstance(result, MediaError):
                raise result
            return replace(result, start=round(part.start, 3), end=round(part.end, 3)) if part else result

        def caption_part(part: Part) -> Caption:
            return caption(Frames(part.frames, "video", source_path(source)), part)

        parts = read_fitted_parts(source, lengths, model.frames, model.fitting, self.isolated)
        first = list(islice(parts, 2))
        if len(first) < 2:
            yield caption(self.read(source), *first)
        else:
            self._warn_of_image_model(source, "the middle frame of each part")
            yield from map_overlapping(caption_part, chain(first, parts), self._at_once(model.frames))

    def read(self, source: Source | Embedding) -> Item:
        """Decode a source into frames of the size that its model takes."""
        for_text = self.options.read
        if isinstance(source, Embedding):
            self.models.own(source.kind, "reads no embeddings")
            if for_text and source.kind == "image":
                raise UsageError("text cannot be read from an embedding; give the picture itself")
            return source
        # Most pictures are never needed at full size, so those that can be read again are not held.
        fittings = {kind: model.fitting for kind, model in self.models.by_kind.items()}
        frames, side = self.models.video.frames, self.models.image.side_needed
        whole: Source = source
        try:
            if for_text and _may_be_reused(source):
                media = read_media(source, frames, _READING_SIDE)
                kind, whole = media.kind, media.frames[0]
                pixels = fit_frames(media.frames, fittings[kind])
            else:
                kind, pixels = read_fitted(source, frames, side, fittings, self.isolated)
        except MediaError as error:
            return error
        if kind == "video":
            self._warn_of_image_model(source, "the middle frame")
        original = cache(partial(_read_original, whole)) if for_text and kind == "image" else None
        if original and _may_be_reused(source):
            original()
        return Frames(pixels, kind, source_path(source), original)

    def _read_batches(self, sources: Iterable[Source | Embedding], size: int) -> Iterator[list[Item]]:
        """Every `size` sources end a batch, so that a list divided there gives the same batches."""
        batch: list[Item] = []
        frames = 0
        threads = min(usable_cores(), _MOST_READERS)
        is_fixed = isinstance(sources, list) and len(set(map(id, sources))) == len(sources)
        must_wait = None if is_fixed else _may_be_reused
        items = map_ahead(self.read, sources, threads=threads, ahead=size, must_wait=must_wait)
        for number, item in enumerate(items, 1):
            batch.append(item)
            frames += len(item.pixels) if isinstance(item, Frames) else 1
            if frames >= size or number % size == 0 or not self.models.is_quick:
                yield batch
                batch, frames = [], 0
        if batch:
            yield batch

    def _read_cached(self, paths: Sequence[Path | Moment]) -> list[Item]:
        items: dict[Path | Moment, Item] = {}
        kinds = {path: guess_kind(path) for path in paths}
        for kind, model in self.models.own_models.items():
            chosen = [path for path in kinds if kinds[path] == kind]
            items.update(zip(chosen, model.encoder.embed_cached(chosen, model.frames), strict=True))
        return [items.get(path) or self.read(path) for path in paths]

    def _at_once(self, size: int) -> int:
        """Enough batches to give each core a frame, and one more, whose words are being searched for."""
        models, cores = self.models, usable_cores()
        engine = models.image.engine
        takes_every_core = engine.runtime == "torch" and engine.device == "cpu"
        is_light = models.is_quick and not self.options.detail and not takes_every_core
        return min(math.ceil(cores / size) + 1, cores) if is_light else 1

    def _warn_of_image_model(self, video: Source, seen: str) -> None:
        if (model := self.models.video).kind == "image":
            name = source_path(video) or "video"
            log.warning("%s: %s is an image model and reads only %s", name, model.name, seen)


def _read_original(source: Source) -> Image.Image:
    """Return a picture of its own, upright, and at full size unless that is more than reading can use."""
    picture = source if isinstance(source, Image.Image) else read_media(source, 1, _READING_SIDE).frames[0]
    return picture.reduce(math.ceil(math.sqrt(picture.width * picture.height / _MOST_PIXELS_READ)))


def _may_be_reused(source: Source | Embedding) -> bool:
    """A generator may write its next frame into the same array, or close a file that it has yielded."""
    return not isinstance(source, str | os.PathLike | bytes)
