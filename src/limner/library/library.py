"""The `Library`: add folders to it, search it, correct it, and write what it holds as XMP."""

import logging
import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from threading import Lock

import numpy as np

from limner.captioner import Captioner, load
from limner.config import BackboneConfig, Kind
from limner.encoder.images import Embedding
from limner.encoder.texts import TextEncoder, has_text_tower
from limner.environment import Engine
from limner.errors import UsageError
from limner.jobs.inputs import check_patterns, file_key, is_folder
from limner.jobs.records import CaptionTask, JobSummary
from limner.jobs.running import check_cluster, run_task
from limner.library import entries, metadata
from limner.library.database import WHOLE, connect, default_path, drop_moments, read_settings, remember_given
from limner.library.entries import File
from limner.library.indexing import Indexer, IndexSummary
from limner.library.scan import adopt_model, mark_for_another_look, scan
from limner.library.search import Date, Filter, Hit, as_hit, group_alike, rank, stored_vector
from limner.library.vectors import Vectors
from limner.loading.models import check_device, text_encoder
from limner.media.reader import Source
from limner.media.shots import SegmentLengths
from limner.media.walk import as_listed
from limner.options import CaptionOptions, check_counts
from limner.store.database import transaction
from limner.text import as_valid_text

log = logging.getLogger(__name__)

AnyPath = str | os.PathLike[str]
# uat learned from clips whose frames lie at least this far apart, and closer ones hardly help a search.
SHOT_LENGTHS = SegmentLengths(frame_spacing=2.5)
_KEYWORDS = 5
_CHUNK = 512  # This many files are told by their content, and then captioned while the disk's cache has them.
# The least cosine of a good match. docs/reference/library.md says what they were chosen on.
_GOOD_FOR_TEXT, _GOOD_FOR_PICTURE = 0.1, 0.75


class Library:
    """An index of photos and videos, in one file. Several threads and processes may use it at once.

    Args:
        path: The library's file, which `add` makes. The default is one in the user's data folder.
        device: Where the model runs, as in `limner.load`.
        runtime: What runs the model, as in `limner.load`.
        precision: The model's number format, as in `limner.load`.
        quality: The trade between speed and quality, as in `limner.load`.
    """

    def __init__(
        self,
        path: AnyPath | None = None,
        *,
        device: str = "auto",
        runtime: str = "auto",
        precision: str = "auto",
        quality: str = "default",
    ) -> None:
        self.path = Path(file_key(os.fspath(Path(path).expanduser()))) if path else default_path()
        self._engine = Engine(device, runtime, precision, quality)
        self._captioner = cache(partial(load, **asdict(self._engine)))
        self._text_encoder = cache(self._open_text_encoder)
        self._lock, self._vectors, self._encoder = Lock(), Vectors(), ""

    def add(
        self,
        paths: AnyPath | Sequence[AnyPath],
        *,
        model: AnyPath | None = None,
        read: bool = False,
        overwrite: bool = False,
        exclude: Sequence[str] | str = (),
        cluster: str | None = None,
        workers: int | None = None,
    ) -> IndexSummary:
        """Index what is new or changed in some files or folders, and drop what is gone from them.

        Args:
            paths: A file or a folder, or several of them.
            model: The model that captions and embeds. The default is the library's last; "default" is the
                built-in pair. If it has another encoder, the whole library is embedded again.
            read: Also read the text in images, so that it can be searched. It needs the `read` extra.
            overwrite: Caption the files again, though they have not changed. Corrections stay.
            exclude: A pattern such as "*-mask.png", or several. Files and folders that match are left out.
            cluster: The address of a running Ray cluster to embed on: "auto" or HOST:PORT.
            workers: How many workers to start on the cluster.
        """
        roots = [as_listed(Path(each).expanduser()) for each in _as_paths(paths)]
        patterns = check_patterns(exclude)
        check_cluster(cluster, workers)
        if not roots:
            raise UsageError("give at least one file or folder")
        if model == "":
            raise UsageError("--model is empty; give it a value, or leave it out")
        if not cluster:
            check_device(self._engine)
        name = None if model is None else os.fspath(model)
        name = file_key(name) if name and is_folder(name) else name
        if not name and self.path.exists():
            with connect(self.path, create=True) as database:
                name = read_settings(database).get("model")
        name = None if name == "default" else name
        captioner = self._captioner(name)
        options = CaptionOptions(keywords=_KEYWORDS, read=read)
        encoder = _encoder_of(captioner)
        captioner.models.check(options)
        with connect(self.path, create=True) as database:  # A wrong call has failed by now, and left no file.
            stale = adopt_model(database, encoder, name)
            remember_given(database, roots)
            mark_for_another_look(database, roots, overwrite, read)
            task = CaptionTask(options, SHOT_LENGTHS, captioner.models.batch_size, for_library=True)
            caption = partial(run_task, task, captioner, name, self._engine, cluster, workers)
            indexer = Indexer(database, encoder, read, captioner.models.batch_size, caption)
            return indexer.run(scan(database, roots + stale, patterns), sys.maxsize if cluster else _CHUNK)

    def search(
        self,
        query: str = "",
        count: int = 10,
        *,
        like: Source | Embedding | Hit | None = None,
        kind: Kind | None = None,
        folder: AnyPath | None = None,
        since: Date | None = None,
        until: Date | None = None,
    ) -> list[Hit]:
        """Return the files that best match a sentence or a picture, best first, each at its best moment.

        Args:
            query: A description, in any language that the text tower reads.
            count: The most files to return.
            like: In place of a query: a picture, a video, or an earlier hit.
            kind: Only "image" or only "video".
            folder: Only the files below this folder.
            since: Only what was taken on or after this date, such as "2024", "2024-07" or "2024-07-31".
            until: Only what was taken up to the end of this year, month or day.
        """
        check_counts(count=count)
        if not isinstance(query, str) or bool(query.strip()) == (like is not None):
            raise UsageError("give a sentence to search for, or a picture with --like, and not both")
        where, query = Filter.of(kind, folder, since, until), as_valid_text(query)
        with connect(self.path) as database:
            settings = read_settings(database)
            if "encoder" not in settings:
                return []
            if like is None:
                [vector] = self._text_encoder(settings["encoder"]).directions([query])
            else:
                vector = self._vector_of(like, database, settings.get("model"))
            with self._reading(database) as vectors:
                good = _GOOD_FOR_TEXT if like is None else _GOOD_FOR_PICTURE
                return rank(database, vectors, vector, query, where, count, good)

    def duplicates(
        self,
        least: float = 0.96,
        *,
        kind: Kind | None = None,
        folder: AnyPath | None = None,
        since: Date | None = None,
        until: Date | None = None,
    ) -> list[list[Hit]]:
        """Return the groups of files that look nearly the same. A score is the cosine with the first.

        Args:
            least: The least cosine that joins two files.
            kind: As in `search`.
            folder: As in `search`.
            since: As in `search`.
            until: As in `search`.
        """
        if not 0.5 <= least <= 1:
            raise UsageError(f"the least cosine of duplicates must be from 0.5 to 1, not {least}")
        where = Filter.of(kind, folder, since, until)
        with connect(self.path) as database, self._reading(database) as vectors:
            return group_alike(database, vectors, where, least)

    def get(self, file: File) -> list[Hit]:
        """Return what the library holds of a file: the whole, and then each shot of a video.

        Raises MediaError if it holds nothing, or if the file has changed since.

        Args:
            file: Its path, or its `Hit.id`.
        """
        with connect(self.path) as database:
            hits = list(map(as_hit, entries.rows_of(database, file)))
            entries.check_unchanged(database, hits[0])
        return hits

    def count(self) -> int:
        """Return the number of files that have a caption."""
        with connect(self.path) as database:
            return entries.count_files(database)

    def browse(self, count: int = 100, offset: int = 0, *, unchecked: bool = False) -> list[Hit]:
        """Return some of the files, in the order of their paths.

        Args:
            count: The most files to return.
            offset: How many to pass over first.
            unchecked: Only those that have no caption by a person, and the least supported first.
        """
        check_counts(0, count=count, offset=offset)
        with connect(self.path) as database:
            return (entries.list_unchecked if unchecked else entries.list_files)(database, count, offset)

    def correct(self, file: File, caption: str | None, *, at: float | None = None) -> None:
        """Give a file a person's caption. It follows the file's content, and no later indexing replaces it.

        Args:
            file: Its path, or its `Hit.id`.
            caption: The words. None, or an empty text, takes the correction back.
            at: For one shot of a video: a time in it, in seconds.
        """
        with connect(self.path) as database, transaction(database):
            entries.set_correction(database, file, caption or "", at)

    def corrections(self) -> list[Hit]:
        """Return every file and shot that a person has corrected or accepted."""
        with connect(self.path) as database:
            return entries.list_corrected(database)

    def write_xmp(
        self,
        paths: AnyPath | Sequence[AnyPath] = (),
        *,
        full_names: bool = False,
        embed: bool = False,
        min_support: float = 0.0,
    ) -> JobSummary:
        """Write each file's caption and keywords as XMP. A description that a person wrote elsewhere stays.

        Args:
            paths: Only these files or folders. The default is the whole library.
            full_names: Name a sidecar photo.jpg.xmp, and not photo.xmp.
            embed: Write into JPEG and PNG files themselves. Other files get sidecars.
            min_support: Leave out a model's captions that have less support than this.
        """
        roots = [as_listed(Path(each).expanduser()) for each in _as_paths(paths)]
        with connect(self.path) as database:
            return metadata.write_xmp(database, roots, full_names, embed, min_support)

    def prune(self) -> int:
        """Erase the captions and embeddings of deleted files, and return their number. Corrections stay."""
        with connect(self.path) as database:
            with transaction(database):
                unused = "NOT IN (SELECT content FROM files)"
                query = f"SELECT count(*) FROM moments WHERE start = {WHOLE} AND content {unused}"
                [count] = database.execute(query).fetchone()
                drop_moments(database, f"content {unused}")
                database.execute(
                    f"UPDATE contents SET encoder = NULL, text = NULL, was_read = 0 WHERE id {unused}"
                )
                database.execute("INSERT INTO words (words) VALUES ('optimize')")
            database.execute("VACUUM")
        return count

    @contextmanager
    def _reading(self, database: sqlite3.Connection) -> Iterator[Vectors]:
        """Yield the embeddings, in step with the one state of the library that the block sees."""
        with self._lock, transaction(database, writes=False):
            if (encoder := read_settings(database).get("encoder", "")) != self._encoder:
                self._vectors, self._encoder = Vectors(), encoder
            self._vectors.update(database)
            yield self._vectors

    def _open_text_encoder(self, encoder: str) -> TextEncoder:
        return text_encoder(
            BackboneConfig.model_validate_json(encoder), replace(self._engine, quality="default").resolved()
        )

    def _vector_of(
        self, like: Source | Embedding | Hit, database: sqlite3.Connection, model: str | None
    ) -> np.ndarray:
        if isinstance(like, Hit):
            rows = entries.rows_of(database, like.path)
            return stored_vector(database, next((row for row in rows if row[4] == like.start), rows[0])[0])
        if isinstance(like, Embedding):
            if _as_setting(like.backbone) != read_settings(database)["encoder"]:
                raise UsageError("that embedding is of another backbone than the library's")
            return like.vector
        captioner = self._captioner(model)
        if _encoder_of(captioner) != read_settings(database)["encoder"]:
            raise UsageError(
                f"{self.path}: its model now has another encoder; run limner index to embed it again"
            )
        return captioner.embed(like).vector


def _as_paths(paths: AnyPath | Sequence[AnyPath]) -> list[AnyPath]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if "" in listed:  # It would stand for the working folder.
        raise UsageError("a path is empty; name a file or a folder")
    return listed


def _encoder_of(captioner: Captioner) -> str:
    backbone = captioner.models.backbone
    if backbone is None or backbone.tuned or not has_text_tower(backbone):
        raise UsageError("a library needs a model on a frozen SigLIP, whose text tower it is searched by")
    return _as_setting(backbone)


def _as_setting(backbone: BackboneConfig) -> str:
    return backbone.model_dump_json(include={"name", "revision", "preprocessing"})
