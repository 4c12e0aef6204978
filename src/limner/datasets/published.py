"""Read published datasets' annotations: COCO, Karpathy's splits, MSR-VTT, YouCook2, Flickr and MSVD."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import as_caption, as_id, numbered_lines
from limner.datasets.remarks import telling_columns, with_telling_columns
from limner.datasets.tables import Record
from limner.errors import DataError

log = logging.getLogger(__name__)

FLICKR_LINE = re.compile(r"([^\t]+?\.\w+) *#\d+(?:\s+(.*))?")
MSVD_LINE = re.compile(r"([\w-]+_\d+_\d+)(?:\s+(.*))?")
MSVD_COLUMNS = {"videoid", "start", "end", "description"}
_ENGLISH = re.compile(r"(?:en|eng|engl|englisch|anglais|ingl[eé]s)(?![a-z]).*|.*\benglish\b.*|english.*")


def read_coco(document: dict[str, Any], path: Path) -> Iterator[Row]:
    """Read COCO captions JSON. Only `annotations`, with `image_id` and `caption`, is required."""
    names: dict[str, str] = {}

    def image_rows(image: dict[str, Any], place: str) -> list[Row]:
        image_id = as_id(image["id"])
        name = as_id(image.get("file_name") or image_id)
        if names.setdefault(image_id, name) != name:
            raise TypeError(f"the id {image_id} is both {names[image_id]}'s and {name}'s")
        return [Row(image_id, name, None, None, place)]

    def annotation_rows(annotation: dict[str, Any], place: str) -> list[Row]:
        image_id = as_id(annotation["image_id"])
        name = names.get(image_id, image_id)
        return [_caption_row(image_id, name, annotation["caption"], annotation, place)]

    yield from _read_entries(document.get("images") or [], "images", path, image_rows)
    yield from _read_entries(document["annotations"], "annotations", path, annotation_rows)


def read_karpathy(document: dict[str, Any], path: Path) -> Iterator[Row]:
    """Read Karpathy's JSON for COCO, Flickr8k or Flickr30k."""

    def image_rows(image: dict[str, Any], place: str) -> Iterator[Row]:
        name = as_id(image["filename"])
        media = f"{as_id(image['filepath'])}/{name}" if image.get("filepath") else name
        image_id = as_id(name if image.get("cocoid") is None else image["cocoid"])
        yield Row(image_id, media, None, image.get("split"), place)
        for sentence in image["sentences"]:
            if not isinstance(sentence, dict):
                raise TypeError(f"the sentence {sentence!r:.40} is not an object")
            text = sentence["raw"] if "raw" in sentence else " ".join(sentence["tokens"])
            yield _caption_row(image_id, media, text, sentence, place)

    return _read_entries(document["images"], "images", path, image_rows)


def read_msrvtt(document: dict[str, Any], path: Path) -> Iterator[Row]:
    """Read MSR-VTT's videodatainfo JSON."""

    def video_rows(video: dict[str, Any], place: str) -> Iterator[Row]:
        name = as_id(video["video_id"])
        yield Row(name, name, None, video.get("split"), place)

    def sentence_rows(sentence: dict[str, Any], place: str) -> Iterator[Row]:
        name = as_id(sentence["video_id"])
        yield _caption_row(name, name, sentence["caption"], sentence, place)

    yield from _read_entries(document.get("videos") or [], "videos", path, video_rows)
    yield from _read_entries(document["sentences"], "sentences", path, sentence_rows)


def read_youcook(database: dict[str, Any], path: Path) -> Iterator[Row]:
    """Read the `database` of YouCook2, which has a sentence for each moment of each video."""

    def video_rows(video: dict[str, Any], place: str) -> Iterator[Row]:
        name = as_id(video["name"])
        yield Row(name, name, None, video.get("subset"), place)
        for moment in video.get("annotations") or []:
            yield _caption_row(name, name, moment["sentence"], moment, place)

    videos = [
        video | {"name": name} if isinstance(video, dict) else video for name, video in database.items()
    ]
    return _read_entries(videos, "database", path, video_rows)


def read_flickr(text: str, path: Path) -> Iterator[Row]:
    """Read a token file of Flickr8k or Flickr30k, whose lines hold `name.jpg#0`, a tab and a caption."""
    for number, line in numbered_lines(text):
        if not (match := FLICKR_LINE.fullmatch(line)):
            raise DataError(f"{path}, line {number}: expected name.jpg#0, a tab and a caption")
        name = as_id(match[1])
        yield Row(name, name, match[2] or "", place=f"line {number}")


def read_msvd_text(text: str, path: Path) -> Iterator[Row]:
    """Read MSVD's AllVideoDescriptions.txt."""
    for number, line in numbered_lines(text):
        if line.startswith("#"):  # The published file opens with a comment.
            continue
        if not (match := MSVD_LINE.fullmatch(line)):
            raise DataError(f"{path}, line {number}: expected a clip's name (video_start_end) and a caption")
        yield Row(match[1], match[1], match[2] or "", place=f"line {number}")


def read_msvd_table(records: list[Record], path: Path) -> Iterator[Row]:
    """Read the English captions of MSVD's multilingual video_corpus.csv."""
    left_out: Counter[str] = Counter()
    for place, cells in records:
        language = str(cells.get("language", cells.get("lang", "English")))
        if not _ENGLISH.fullmatch(language.lower()):
            left_out[language] += 1
            continue
        name = "_".join(as_id(cells[column]) for column in ("videoid", "start", "end"))
        if not re.fullmatch(r".+_\d+_\d+", name):
            raise DataError(f"{path}, {place}: expected a VideoID, and whole seconds as Start and End")
        yield Row(name, name, as_caption(cells["description"]), place=place)
    if left_out:
        languages = ", ".join(f"{language!r} ({count:,})" for language, count in left_out.most_common(40))
        log.warning(
            "%s: %d left out, as their Language is not English: %s", path, left_out.total(), languages
        )


def _caption_row(item_id: str, media: str, text: Any, entry: dict[str, Any], place: str) -> Row:
    columns = telling_columns(tuple(entry))
    row = Row(item_id, media, as_caption(text), None, place)
    return with_telling_columns([row], entry, columns)[0] if columns else row


def _read_entries(
    entries: Any, key: str, path: Path, read: Callable[[Any, str], Iterable[Row]]
) -> Iterator[Row]:
    """Call `read` on each entry of the JSON list under `key`, and name a malformed entry by its number."""
    if not isinstance(entries, list):
        raise DataError(f"{path}: {key!r} must be a list of entries")
    for number, entry in enumerate(entries, 1):
        place = f"entry {number} of {key!r}"
        try:
            if not isinstance(entry, dict):
                raise TypeError(f"{entry!r:.40} is not an object")
            yield from read(entry, place)
        except KeyError as error:
            raise DataError(f"{path}, {place}: it has no {error}; add that, or remove the entry") from None
        except TypeError as error:
            raise DataError(f"{path}, {place}: {error}; repair or remove the entry") from None
