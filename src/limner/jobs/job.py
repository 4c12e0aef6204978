"""Caption files and folders into any output format, and resume where an earlier run stopped."""

import os
import re
import sys
from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import KW_ONLY, asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TextIO

from pydantic import TypeAdapter

from limner.captioner import Captioner, load
from limner.captions import CaptionOptions, check_counts
from limner.errors import MediaError, UsageError
from limner.jobs import formats, subtitles, tables
from limner.jobs.inputs import common_folder, file_key, find_inputs, is_folder
from limner.jobs.output_file import OutputFile
from limner.jobs.records import Destination, Result, Writer
from limner.jobs.review import Review
from limner.jobs.sidecars import Sidecars, overwrite_log, sidecar_format
from limner.jobs.stream import Stream
from limner.jobs.tally import JobSummary, Tally
from limner.jobs.worker import Task
from limner.media.shots import SegmentLengths
from limner.media.walk import is_media_name
from limner.progress import track
from limner.runtimes.engine import Engine

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class CaptionJob:
    """`limner caption` as a Python call: `CaptionJob("photos/", output="captions.csv").run()`."""

    paths: AnyPath | Sequence[AnyPath]
    _: KW_ONLY
    model: AnyPath | None = None
    options: CaptionOptions = field(default_factory=CaptionOptions)
    segments: SegmentLengths | None = None  # vtt and srt take the default lengths without it
    format: str | None = None  # by default what the output's name implies, or else text
    output: AnyPath | None = None
    overwrite: bool = False
    sidecar_extension: str = "txt"
    prepend: str = ""  # fixed text round every caption; the model never sees it
    append: str = ""
    min_confidence: float = 0.0
    device: str = "auto"
    runtime: str = "auto"
    precision: str = "auto"
    quality: str = "default"
    batch_size: int | None = None  # by default 8, or 128 on a GPU
    cluster: str | None = None  # the address of a Ray cluster
    workers: int | None = None  # on the cluster; by default one for each GPU, or else for each CPU

    def run(self, stream: TextIO | None = None) -> JobSummary:
        """A bad file is counted and the rest go on. Results with no file of their own go to `stream`."""
        self._check_options()
        captioner = load(self.model, **asdict(self._engine))
        captioner.check(self.options)
        inputs = find_inputs(self._paths)
        self._check_output(inputs)
        tally, stream = Tally(len(inputs)), stream or sys.stdout
        review = Review(
            tally, self._format in formats.SUBTITLES, self.min_confidence, self.prepend, self.append
        )
        with self._open_destination(captioner, list(inputs), tally, stream) as destination:
            pending = _pending(inputs, destination)
            readable = [path for path, problem in pending.items() if problem is None]
            with closing(self._caption(captioner, readable)) as captioned:
                results: Iterable[Result] = (
                    Result(path, review([problem.to_record()] if problem else next(captioned).records))
                    for path, problem in pending.items()
                )
                if not (isinstance(destination, Stream) and stream.isatty()):  # there, they are the progress
                    results = track(results, "Captioning", len(inputs), len(inputs) - len(pending))
                destination.write(results)
        return tally.summary()

    @property
    def prints_one_file(self) -> bool:
        """Whether all that the job gives is one file's result, on the stream."""
        return self._lone_file is not None and self._output is None and not self._writes_sidecars

    @cached_property
    def _paths(self) -> list[str]:
        paths = [self.paths] if isinstance(self.paths, str | os.PathLike) else self.paths
        return [os.fspath(path) for path in paths]

    @cached_property
    def _lone_file(self) -> str | None:
        return self._paths[0] if len(self._paths) == 1 and not is_folder(self._paths[0]) else None

    @property
    def _output(self) -> Path | None:
        return None if self.output is None else Path(self.output)

    @property
    def _format(self) -> str:
        return self.format or formats.format_for(self._output)

    @property
    def _writes_sidecars(self) -> bool:
        return self._format in formats.SIDECARS or (self._format in formats.SUBTITLES and not self._lone_file)

    @property
    def _suffix(self) -> str:
        return "." + self.sidecar_extension.removeprefix(".")

    @property
    def _engine(self) -> Engine:
        return Engine(self.device, self.runtime, self.precision, self.quality)

    @property
    def _lengths(self) -> SegmentLengths | None:
        return self.segments or (SegmentLengths() if self._format in formats.SUBTITLES else None)

    def _check_options(self) -> None:
        check_counts(batch_size=self.batch_size, workers=self.workers)
        if not self._paths:
            raise UsageError("give at least one file or folder")
        if self._format not in formats.FORMATS:
            raise UsageError(f"unknown format {self._format!r}; choose from {', '.join(formats.FORMATS)}")
        if self.segments and self._format in formats.UNTIMED:
            raise UsageError(f"{self._format} has no place for segments; choose text, jsonl, csv, vtt or srt")
        if self.options.count > 1 and (self._format not in ("text", "jsonl") or self._lengths):
            raise UsageError(
                "only text and jsonl, without segments, have a place for alternatives to a caption"
            )
        if self._output and self._writes_sidecars:
            raise UsageError(f"{self._format} is written beside each of the files; leave out --output")
        if not 0 <= self.min_confidence <= 1:
            raise UsageError(f"--min-confidence must be from 0 to 1, not {self.min_confidence}")
        if self.workers and not self.cluster:
            raise UsageError("--workers counts a cluster's workers; give --cluster too")
        suffix = self._suffix
        if (
            not re.fullmatch(r"(\.[\w-]+)+", suffix)
            or is_media_name("a" + suffix)
            or suffix.lower() == ".xmp"
        ):
            raise UsageError(
                f"{self.sidecar_extension!r} cannot be a text sidecar's extension; try txt or caption"
            )

    def _check_output(self, inputs: Iterable[str]) -> None:
        if (output := self._output) is None:
            return
        real = Path(os.path.realpath(output))
        if output.exists() and not real.is_file():
            raise UsageError(f"{output}: not a regular file; give --output a file's name")
        if is_media_name(real.name) or file_key(str(output)) in map(file_key, inputs):
            raise UsageError(f"{output}: that names a picture or a video; choose another --output")
        if self.overwrite and not any(map(os.path.lexists, self._paths)):  # a typing slip must cost nothing
            raise MediaError("no such file", self._paths[0])

    def _open_destination(
        self, captioner: Captioner, inputs: list[str], tally: Tally, stream: TextIO
    ) -> AbstractContextManager[Destination]:
        if self._output:
            writer = None if self._format == "jsonl" else self._writer()
            settings = self._settings(captioner) | self._place(self._output)
            return OutputFile(self._output, writer, inputs, settings).claim(self.overwrite)
        if not self._writes_sidecars:
            return nullcontext(Stream(stream, self._writer()))
        overwritten = None
        if self.overwrite:
            overwritten = overwrite_log(
                [self._settings(captioner), self._suffix, *map(file_key, self._paths)]
            )
        return nullcontext(Sidecars(sidecar_format(self._format, self._suffix), tally, overwritten))

    def _writer(self) -> Writer:
        writers: dict[str, Writer] = {
            "text": partial(tables.as_text, with_paths=not self._lone_file),
            "jsonl": tables.as_jsonl,
            "csv": partial(tables.as_csv, timed=self.segments is not None),
            "coco": lambda records: tables.as_coco(records, common_folder(self._paths)),
            "vtt": subtitles.as_vtt,
            "srt": subtitles.as_srt,
        }
        return writers[self._format]

    def _settings(self, captioner: Captioner) -> dict[str, Any]:
        """All that decides what is written. Defaults are left out, so a later version's new ones agree."""
        options = TypeAdapter(CaptionOptions).dump_python(self.options, mode="json", exclude_defaults=True)
        lengths = self._lengths
        others = {
            "model": captioner.fingerprint(),
            "format": self._format,
            "segments": lengths and [lengths.shortest, lengths.longest],
            "prepend": self.prepend,
            "append": self.append,
            "min_confidence": self.min_confidence,
        }
        return options | {name: value for name, value in others.items() if value}

    def _place(self, output: Path) -> dict[str, str]:
        """What the names in an output depend on. It stays the same when the whole tree is moved."""
        place = {}
        if not all(Path(path).is_absolute() for path in self._paths):
            place["working folder, from the output's"] = os.path.relpath(Path.cwd(), output.resolve().parent)
        if self._lone_file and self._format in ("text", *formats.SUBTITLES):  # these name no file
            place["input"] = os.path.normpath(self._lone_file)
        return place

    def _caption(self, captioner: Captioner, paths: list[str]) -> Generator[Result, None, None]:
        task = Task(self.options, self._lengths, self.batch_size or captioner.batch_size)
        if self.cluster is None:
            yield from task.run(captioner, paths)
        else:
            from limner.jobs.cluster import Assignment, run_on_cluster

            assignment = Assignment.of(task, self.model, captioner, self._engine)
            yield from run_on_cluster(self.cluster, self.workers, assignment, paths)


def _pending(inputs: dict[str, MediaError | None], destination: Destination) -> dict[str, MediaError | None]:
    pending: dict[str, MediaError | None] = {}
    for path, problem in inputs.items():
        try:
            if problem or destination.needs(path):
                pending[path] = problem
        except MediaError as error:
            pending[path] = error
    return pending
