"""The `Library`: add folders to it, search and browse it, correct it, and write what it holds as XMP."""

import os
import sqlite3
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any, Literal, TypeVar

import numpy as np

from limner.captioner import Captioner, load
from limner.concepts.matching import LARGEST_FITTED, Aim
from limner.config import BackboneConfig, Kind
from limner.encoder.images import Embedding
from limner.encoder.texts import TextEncoder, has_text_tower
from limner.environment import Engine
from limner.errors import UsageError
from limner.jobs.inputs import check_patterns, file_key, is_folder
from limner.jobs.records import CaptionTask
from limner.jobs.running import check_cluster, run_task
from limner.library import browsing, corrections, forgetting, hits, moving, queries, spoken, unattached
from limner.library.attachments import take_missing_looks
from limner.library.corrections import Subject
from limner.library.database import connect, default_path
from limner.library.duplicates import Duplicates
from limner.library.exporting import Export, xmp_files
from limner.library.filters import LISTED, Condition, Date, condition
from limner.library.following import follow_edits
from limner.library.hits import File
from limner.library.indexing import Indexer, IndexSummary
from limner.library.records import (
    Count,
    Hit,
    Query,
    Revision,
    Said,
    StaleVersionError,
    Unattached,
    XmpSummary,
)
from limner.library.scan import scan
from limner.library.search import Ranking, best_of_each
from limner.library.staleness import adopt_model, mark_for_another_look, read_again
from limner.library.subtitling import update_subtitles
from limner.library.tables import (
    WHOLE,
    given_paths,
    set_given,
    setting,
)
from limner.library.transcribing import Transcriber
from limner.library.vectors import Vectors, stored_vector
from limner.library.vocabulary import adopt_vocabulary, tag_new_moments
from limner.loading.models import aims_at, check_device, text_encoder
from limner.media.reader import Source
from limner.media.shots import SegmentLengths
from limner.media.walk import Spellings
from limner.options import CaptionOptions, check_counts, check_shares
from limner.store.database import transaction
from limner.text import as_valid_text

T = TypeVar("T")
AnyPath = str | os.PathLike[str]
# uat learned from clips whose frames lie at least this far apart, and closer ones hardly help a search.
SHOT_LENGTHS = SegmentLengths(frame_spacing=2.5)
_KEYWORDS = 5
_CHUNK = 512  # This many files are told by their content, and then captioned while the disk's cache has them.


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
        self._duplicates = Duplicates()

    def add(
        self,
        paths: AnyPath | Sequence[AnyPath],
        *,
        model: AnyPath | None = None,
        read: bool = False,
        listen: bool = False,
        listen_model: AnyPath | None = None,
        language: str | None = None,
        vocabulary: AnyPath | Sequence[str] | None = None,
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
            listen: Also transcribe the videos that have no subtitles. It needs the `listen` extra.
            listen_model: The Whisper model for `listen`, which it implies: a repository id or a folder.
            language: The language for `listen`, which it implies, such as "de". By default Whisper tells it.
            vocabulary: Your own keywords, as in `CaptionOptions`, to tag the whole library with. The library
                remembers them, and an empty list brings back the model's own.
            overwrite: Caption the files again, though they have not changed. Corrections stay.
            exclude: A pattern such as "*-mask.png", or several. Files and folders that match are left out.
            cluster: The address of a running Ray cluster to embed on: "auto" or HOST:PORT.
            workers: How many workers to start on the cluster.
        """
        roots = _as_paths(paths)
        patterns = check_patterns(exclude)
        check_cluster(cluster, workers)
        if not roots:
            raise UsageError("give at least one file or folder")
        if model == "":
            raise UsageError("--model is empty; give it a value, or leave it out")
        if not cluster:
            check_device(self._engine)
        listens = listen or listen_model is not None or language is not None
        transcriber = Transcriber(listen_model, language) if listens else None
        words = None if vocabulary is None else CaptionOptions(vocabulary=vocabulary).vocabulary  # type: ignore[arg-type]
        name = self._model_name(model)
        captioner = self._captioner(name)
        options = CaptionOptions(keywords=_KEYWORDS, read=read)
        encoder = _encoder_of(captioner)
        captioner.models.check(options)
        with connect(self.path, create=True) as database:  # A wrong call has failed by now, and left no file.
            stale = adopt_model(database, encoder, name)
            mark_for_another_look(database, roots, overwrite, read)
            if words is not None:
                adopt_vocabulary(database, words)
            changes = scan(database, roots + stale, patterns)
            if old_places := moving.follow_folders(database, self.path, changes.new):
                changes = scan(database, roots + stale, patterns)
            self._remember(database, roots)
            take_missing_looks(database)
            task = CaptionTask(options, SHOT_LENGTHS, captioner.models.batch_size, for_library=True)
            caption = partial(run_task, task, captioner, name, self._engine, cluster, workers)
            indexer = Indexer(database, encoder, read, captioner.models.batch_size, caption)
            summary = indexer.run(changes, sys.maxsize if cluster else _CHUNK)
            follow_edits(database)
            moving.warn_of_left_behind(database, old_places)
            tag_new_moments(database, self._text_encoder(encoder))
            videos = spoken.videos_in(database, roots)
            subtitled = update_subtitles(database, videos, overwrite)
            transcribed = transcriber.run(database, videos) if transcriber else 0
        return replace(summary, subtitled=subtitled, transcribed=transcribed)

    def search(
        self,
        query: str = "",
        count: int = 10,
        *,
        like: Source | Embedding | Hit | None = None,
        sort: Literal["score", "date"] | None = None,
        kind: Kind | None = None,
        folder: AnyPath | None = None,
        since: Date | None = None,
        until: Date | None = None,
        place: str | None = None,
        keyword: str | None = None,
        checked: bool | None = None,
    ) -> list[Hit]:
        """Return the files that best match a sentence or a picture, best first, each at its best moment.

        With neither, it lists the files that pass the filters, newest first.

        Args:
            query: A description, in any language that the text tower reads. A place or a date in it, as in
                "beach in Lisbon 2019", is taken as a filter.
            count: The most files to return.
            like: In place of a query: a picture, a video, or an earlier hit.
            sort: With "date", the hits that match well come newest first, and before the others.
            kind: Only "image" or only "video".
            folder: Only the files below this folder.
            since: Only what was taken on or after this date, such as "2024", "2024-07" or "2024-07-31".
                "none" gives the files that have no date.
            until: Only what was taken up to the end of this year, month or day.
            place: Only what was taken in this town, region or country, such as "Lisbon" or "Paris, Texas".
            keyword: Only the files that have this tag, person or keyword.
            checked: Only the files that have a person's words or, if False, only those that have none.
        """
        check_counts(count=count)
        if not isinstance(query, str) or (query.strip() and like is not None):
            raise UsageError("give a sentence to search for, or a picture with --like, and not both")
        if sort not in (None, "score", "date"):
            raise UsageError(f"sort must be score or date, not {sort!r}")
        where, query = (
            condition(kind, folder, since, until, place, keyword, checked),
            as_valid_text(query).strip(),
        )
        with connect(self.path) as database:
            if like is None and not query:
                return browsing.list_files(database, where, "date", count, 0)
            if not setting(database, "encoder"):
                return []
            if like is None:
                found = self._search_text(database, query, where, count)
            else:
                vector = self._vector_of(like, database)
                with self._reading(database) as vectors:
                    found = Ranking(database, vectors, Aim(vector)).best("", where, count)
        return (
            sorted(found, key=lambda hit: (hit.is_good, hit.taken or ""), reverse=True)
            if sort == "date"
            else found
        )

    def understand(self, query: str) -> Query:
        """Return what `search` makes of a sentence: the text to look for, and the place and dates in it.

        Args:
            query: The sentence.
        """
        with connect(self.path) as database:
            return queries.understand(database, as_valid_text(query).strip())

    def duplicates(
        self,
        least: float = 0.96,
        *,
        kind: Kind | None = None,
        folder: AnyPath | None = None,
        since: Date | None = None,
        until: Date | None = None,
        **filters: Any,
    ) -> list[list[Hit]]:
        """Return the groups of files that look nearly the same. A score is the cosine with the first.

        Args:
            least: The least cosine that joins two files.
            kind: As in `search`.
            folder: As in `search`.
            since: As in `search`.
            until: As in `search`.
            filters: The others of `search`.
        """
        if not 0.5 <= least <= 1:
            raise UsageError(f"the least cosine of duplicates must be from 0.5 to 1, not {least}")
        where = condition(kind, folder, since, until, **filters)
        with connect(self.path) as database:
            return self._duplicates.groups(database, where, least)

    def get(self, file: File) -> list[Hit]:
        """Return what the library holds of a file: the whole, and then each shot of a video.

        Raises MediaError if it holds nothing, or if the file has changed since.

        Args:
            file: Its path, or its `Hit.id`.
        """
        with connect(self.path) as database:
            whole, *shots = map(hits.as_hit, hits.rows_of(database, file))
            hits.check_unchanged(database, whole.id)
            return [whole, *hits.with_speech(database, shots)]

    def transcript(self, file: File) -> list[Said]:
        """Return what is said in a video, line by line.

        Args:
            file: Its path, or its `Hit.id`.
        """
        with connect(self.path) as database:
            return spoken.transcript(database, hits.rows_of(database, file)[0]["file"])

    def count(self, **filters: Any) -> int:
        """Return the number of files that have a caption. A RAW file and its JPEG count as one.

        Args:
            filters: As in `search`.
        """
        return self._read(browsing.count_files, condition(**filters))

    def browse(
        self,
        count: int = 100,
        offset: int = 0,
        *,
        unchecked: bool = False,
        sort: Literal["path", "date"] = "path",
        **filters: Any,
    ) -> list[Hit]:
        """Return some of the files.

        Args:
            count: The most files to return.
            offset: How many to pass over first.
            unchecked: Only those that have no caption by a person, and the least supported first.
            sort: By "path", or by "date" with the newest first and the undated last.
            filters: As in `search`.
        """
        check_counts(0, count=count, offset=offset)
        if sort not in ("path", "date"):
            raise UsageError(f"sort must be path or date, not {sort!r}")
        where = condition(**filters) & condition(checked=False if unchecked else None)
        return self._read(browsing.list_files, where, "support" if unchecked else sort, count, offset)

    def dates(self, within: str = "", **filters: Any) -> list[Count]:
        """Count the files of each year, newest first. The value "none" is for those that have no date.

        Args:
            within: A year, to count its months, or a month, to count its days.
            filters: As in `search`.
        """
        return self._read(browsing.count_dates, condition(**filters), within)

    def places(self, within: str = "", **filters: Any) -> list[Count]:
        """Count the files of each country, most first.

        Args:
            within: A country's value, to count its regions, or a region's, to count its towns.
            filters: As in `search`.
        """
        return self._read(browsing.count_places, condition(**filters), within)

    def keywords(self, count: int = 100, **filters: Any) -> list[Count]:
        """Count the files that have each of the commonest tags, people and keywords.

        Args:
            count: The most keywords to return.
            filters: As in `search`.
        """
        check_counts(count=count)
        return self._read(browsing.count_keywords, condition(**filters), count)

    def folders(self, within: AnyPath | None = None, **filters: Any) -> list[Count]:
        """Count the files below each folder that was indexed.

        Args:
            within: A folder, to count those below each of its subfolders.
            filters: As in `search`.
        """
        return self._read(
            browsing.count_folders, condition(**filters), _as_paths(within)[0] if within else None
        )

    def correct(
        self, file: File, caption: str | None, *, at: float | None = None, version: int | None = None
    ) -> int:
        """Give a file a person's caption, and return its new version. It follows the picture through edits.

        Args:
            file: Its path, or its `Hit.id`.
            caption: The words. None, or an empty text, takes the correction back. The history keeps it.
            at: For one shot of a video: a time in it, in seconds.
            version: The `Hit.version` that the words are based on. If there is a newer one, nothing is
                written, and StaleVersionError is raised.
        """
        text = as_valid_text(caption or "").strip()
        return self._change(file, at, version, lambda _, subject: subject.save(text))

    def undo(self, file: File, *, at: float | None = None, version: int | None = None) -> int:
        """Put back what stood before the last change that has not been undone. Return the new version.

        Args:
            file: As in `correct`.
            at: As in `correct`.
            version: As in `correct`.
        """
        return self._change(file, at, version, lambda _, subject: subject.undo())

    def can_undo(self, file: File, *, at: float | None = None) -> bool:
        """Whether `undo` has a step to take.

        Args:
            file: As in `correct`.
            at: As in `correct`.
        """
        return self._read(lambda database: Subject(database, hits.row_at(database, file, at)).can_undo())

    def history(self, file: File, *, at: float | None = None) -> list[Revision]:
        """Return all that people have written for a file or a shot, newest first.

        Args:
            file: As in `correct`.
            at: As in `correct`.
        """
        return self._read(lambda database: Subject(database, hits.row_at(database, file, at)).history())

    def corrections(self) -> list[Hit]:
        """Return every file and shot that a person has corrected or accepted."""
        return self._read(corrections.list_corrected)

    def unattached(self) -> list[Unattached]:
        """Return the corrections whose picture or shot is gone, or has changed too much to be sure of."""
        with connect(self.path) as database:
            if not unattached.list_unattached(database):
                return []
            with self._reading(database) as vectors:

                def suggest(vector: np.ndarray, kind: str) -> Hit | None:
                    found = Ranking(database, vectors, Aim(vector)).best("", LISTED, 3)
                    return next((hit for hit in found if hit.is_good and hit.kind == kind), None)

                return unattached.list_unattached(database, suggest)

    def unattached_picture(self, correction: int) -> bytes | None:
        """Return a small JPEG of what an unattached correction was written for, if the library has one.

        Args:
            correction: Its `Unattached.id`.
        """
        return self._read(unattached.picture_of, correction)

    def reattach(
        self, correction: int, file: File, *, at: float | None = None, version: int | None = None
    ) -> int:
        """Give an unattached correction to a file or a shot. Return the new version.

        Args:
            correction: Its `Unattached.id`.
            file: As in `correct`.
            at: As in `correct`.
            version: As in `correct`.
        """
        return self._change(
            file,
            at,
            version,
            lambda database, subject: subject.save(unattached.settle(database, correction), correction),
        )

    def discard(self, correction: int) -> None:
        """Take an unattached correction off the list. It comes back with its own file, or by `restore`.

        Args:
            correction: Its `Unattached.id`.
        """
        with connect(self.path) as database, transaction(database):
            unattached.settle(database, correction)

    def restore(self, correction: int) -> None:
        """Put a correction that was discarded back on the list of those that are unattached.

        Args:
            correction: Its `Unattached.id`.
        """
        with connect(self.path) as database, transaction(database):
            unattached.settle(database, correction, is_settled=False)

    def write_xmp(
        self,
        paths: AnyPath | Sequence[AnyPath] = (),
        *,
        full_names: bool = False,
        embed: bool = False,
        min_support: float | None = None,
        corrected: bool = False,
        replace: bool = False,
    ) -> XmpSummary:
        """Write each file's caption and keywords as XMP. A description that a person wrote elsewhere stays.

        Args:
            paths: Only these files or folders. The default is the whole library.
            full_names: Name a sidecar photo.jpg.xmp, and not photo.xmp.
            embed: Write into JPEG and PNG files themselves. Other files get sidecars.
            min_support: Hold back a model's captions that have less support than this. By default, those
                that are doubtful or thin are held back.
            corrected: Write only corrections, and remove those that were taken back.
            replace: Let a correction replace an older description by a person. The history keeps that.
        """
        check_shares(min_support=min_support)
        roots = _as_paths(paths)
        with connect(self.path) as database:
            files = xmp_files(database, roots, full_names, embed)
            return Export(database, files, min_support, corrected, replace).run(roots)

    def forget(self, folder: AnyPath) -> int:
        """Drop a folder's files from the library, and return their number. Corrections stay, as unattached.

        Args:
            folder: A folder or a file, which need not exist any more.
        """
        [root] = _as_paths(folder)
        with connect(self.path) as database:
            with transaction(database):
                if not (count := forgetting.forget_folder(database, root)):
                    raise UsageError(f"{root}: the library has no file there")
            follow_edits(database)
        return count

    def prune(self) -> int:
        """Erase the captions and embeddings of deleted files, and return their number. Corrections stay."""
        with connect(self.path) as database:
            return forgetting.prune(database)

    def _read(self, function: Callable[..., T], *arguments: Any) -> T:
        with connect(self.path) as database, transaction(database, writes=False):
            return function(database, *arguments)

    def _change(
        self,
        file: File,
        at: float | None,
        version: int | None,
        change: Callable[[sqlite3.Connection, Subject], None],
    ) -> int:
        with connect(self.path) as database:
            file = hits.row_at(database, file, at)["file"]
            assert isinstance(file, int)
            hits.check_unchanged(database, file)
            if at is None:
                read_again(database, file)
            with transaction(database):
                row = hits.row_at(database, file, at)
                if version not in (None, row["version"]):
                    raise StaleVersionError(hits.as_hit(row))
                change(database, Subject(database, row))
                version = hits.row_at(database, file, at)["version"]
            take_missing_looks(database, file)
        return version or 0

    def _model_name(self, model: AnyPath | None) -> str | None:
        name = None if model is None else os.fspath(model)
        name = file_key(name) if name and is_folder(name) else name
        if not name and self.path.exists():
            with connect(self.path, create=True) as database:
                name = setting(database, "model")
        return None if name == "default" else name

    def _remember(self, database: sqlite3.Connection, roots: Sequence[str]) -> None:
        """Record the folders, the files that were given by way of a link, and where the library lies."""
        telling = {root for root in roots if is_folder(root) or os.path.realpath(root) != root}
        with transaction(database):
            if not telling.issubset(given := given_paths(database)):
                set_given(database, telling.union(given))
            moving.remember_home(database, self.path)

    def _search_text(
        self, database: sqlite3.Connection, typed: str, where: Condition, count: int
    ) -> list[Hit]:
        query = queries.understand(database, typed)
        also = queries.implied(query, typed)
        if not query.text:
            return browsing.list_files(database, where & also, "date", count, 0)
        encoder = self._text_encoder(setting(database, "encoder") or "")
        [pictures] = database.execute(
            f"SELECT count(*) FROM (SELECT 1 FROM embeddings LIMIT {LARGEST_FITTED})"
        ).fetchone()
        [aim] = aims_at(encoder, [query.text], pictures)
        with self._reading(database) as vectors:
            ranking = Ranking(database, vectors, aim)
            return best_of_each(
                ranking.spoken(typed, where, also) + ranking.best(query.text, where & also, count), count
            )

    @contextmanager
    def _reading(self, database: sqlite3.Connection) -> Iterator[Vectors]:
        """Yield the embeddings, in step with the one state of the library that the block sees."""
        with self._lock, transaction(database, writes=False):
            if (encoder := setting(database, "encoder") or "") != self._encoder:
                self._vectors, self._encoder = Vectors(), encoder
            self._vectors.update(database)
            yield self._vectors

    def _open_text_encoder(self, encoder: str) -> TextEncoder:
        return text_encoder(
            BackboneConfig.model_validate_json(encoder), replace(self._engine, quality="default").resolved()
        )

    def _vector_of(self, like: Source | Embedding | Hit, database: sqlite3.Connection) -> np.ndarray:
        if isinstance(like, Hit):
            rows = hits.rows_of(database, like.path)
            at = WHOLE if like.start is None else like.start
            return stored_vector(database, [row for row in rows if row["start"] <= at][-1]["id"])
        if isinstance(like, Embedding):
            if _as_setting(like.backbone) != setting(database, "encoder"):
                raise UsageError("that embedding is of another backbone than the library's")
            return like.vector
        captioner = self._captioner(setting(database, "model"))
        if _encoder_of(captioner) != setting(database, "encoder"):
            raise UsageError(
                f"{self.path}: its model now has another encoder; run limner index to embed it again"
            )
        return captioner.embed(like).vector


def _as_paths(paths: AnyPath | Sequence[AnyPath]) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if "" in listed:  # It would stand for the working folder.
        raise UsageError("a path is empty; name a file or a folder")
    spellings = Spellings()
    return [spellings.as_listed(Path(each).expanduser()) for each in listed]


def _encoder_of(captioner: Captioner) -> str:
    backbone = captioner.models.backbone
    if backbone is None or backbone.tuned or not has_text_tower(backbone):
        raise UsageError("a library needs a model on a frozen SigLIP, whose text tower it is searched by")
    return _as_setting(backbone)


def _as_setting(backbone: BackboneConfig) -> str:
    return backbone.model_dump_json(include={"name", "revision", "preprocessing"})
