"""Caption files and folders into any output format, and resume where an earlier run stopped."""

import os
import sys
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, asdict, dataclass, field
from functools import cached_property
from typing import TextIO

from limner.captioner import Captioner, load
from limner.errors import MediaError, UsageError
from limner.jobs import formats, writers
from limner.jobs.inputs import common_folder, find_inputs
from limner.jobs.plan import Plan
from limner.jobs.records import CaptionTask, Destination, JobSummary, Record, RecordProcessor
from limner.jobs.running import run_task
from limner.loading.models import check_device
from limner.media.shots import SegmentLengths
from limner.options import CaptionOptions
from limner.progress import track

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class CaptionJob:
    """`limner caption` as a Python call: `CaptionJob("photos/", output="captions.csv").run()`.

    Attributes:
        paths: A file or a folder, or several of them. Folders are searched with their subfolders.
        model: A model's name or folder. By default each file goes to the built-in model for its kind.
        options: How captions are searched for and worded.
        segments: If given, videos are captioned shot by shot, in segments of these lengths. The vtt and srt
            formats use the default lengths without it.
        format: One of text, jsonl, csv, coco, sidecar, xmp, vtt and srt. By default it is the format that the
            output's extension implies, or else text.
        output: The file to write. A job that is run again with the same output resumes.
        overwrite: Whether to replace captions that exist already.
        sidecar_extension: The extension of text sidecars.
        keywords_only: Whether a text sidecar holds the keywords alone, instead of the caption and then them.
        prepend: Fixed text to put before every caption. The model never sees it.
        append: Fixed text to put after every caption. The model never sees it.
        min_confidence: Captions with a lower confidence than this, from 0 to 1, are left unwritten.
        device: Where the model runs, as in `limner.load`.
        runtime: What runs the model, as in `limner.load`.
        precision: The model's number format, as in `limner.load`.
        quality: The trade between speed and quality, as in `limner.load`.
        batch_size: How many files the model takes at a time. The default is 8, or 128 on a GPU.
        cluster: The address of a running Ray cluster to caption on: "auto" or HOST:PORT.
        workers: How many workers to start on the cluster. The default is one for each GPU, or for each CPU if
            there are no GPUs.
        min_support: Captions with less support than this, from 0 to 1, are left unwritten. So are those that
            have none. Without it, XMP gets no caption that is doubtful or thin.
        exclude: A pattern such as "*-mask.png", or several. Files and folders that match are left out.
        full_names: Whether a sidecar is named photo.jpg.xmp, and not photo.xmp.
        embed: Whether XMP goes into JPEG and PNG files themselves. Other files still get sidecars.
    """

    paths: AnyPath | Sequence[AnyPath]
    _: KW_ONLY
    model: AnyPath | None = None
    options: CaptionOptions = field(default_factory=CaptionOptions)
    segments: SegmentLengths | None = None
    format: str | None = None
    output: AnyPath | None = None
    overwrite: bool = False
    sidecar_extension: str = "txt"
    keywords_only: bool = False
    prepend: str = ""
    append: str = ""
    min_confidence: float = 0.0
    device: str = "auto"
    runtime: str = "auto"
    precision: str = "auto"
    quality: str = "default"
    batch_size: int | None = None
    cluster: str | None = None
    workers: int | None = None
    min_support: float | None = None
    exclude: Sequence[str] | str = ()
    full_names: bool = False
    embed: bool = False

    def run(self, stream: TextIO | None = None) -> JobSummary:
        """Caption every file that still needs it. A bad file is counted as failed, and the job goes on.

        Args:
            stream: Where results go if the job writes neither an output file nor sidecars. The default is
                standard output.

        Returns:
            The counts of done and skipped files, the failures, and the doubtful captions.
        """
        self._plan.check_options()
        captioner = load(self.model, **asdict(self._plan.engine))
        if self.min_support and not captioner.models.gives_support:
            raise UsageError(f"{self.model} gives no support; use mfeam, or --min-confidence")
        if (self.batch_size or 1) > 1 and not (captioner.models.is_quick or self.cluster):
            raise UsageError(f"{self.model} takes one file at a time; leave out --batch-size")
        if not self.cluster:
            check_device(self._plan.engine)
        inputs = find_inputs(self._plan.paths, self.exclude)
        captioner.models.check(self.options, list(inputs))
        self._plan.check_output(inputs)
        stream = stream or sys.stdout
        needs_times = self._plan.format in formats.SUBTITLES
        processor = RecordProcessor(
            needs_times, self.min_confidence, self.min_support or 0, self.prepend, self.append
        )
        processor.is_choosy = self._plan.format == "xmp" and self.min_support is None
        if self._plan.format == "sidecar" and self.options.keywords:
            processor.tags = "alone" if self.keywords_only else "after"
        destination = self._destination(captioner, list(inputs), processor, stream)
        streams = isinstance(destination, writers.StreamOutput)
        on_terminal = streams and stream.isatty()  # There the captions themselves show the progress.

        with destination.open():
            pending = _pending(inputs, destination)
            skipped = len(inputs) - len(pending)
            readable = [path for path, error in pending.items() if error is None]
            with closing(self._caption(captioner, readable)) as results:
                for path in pending if on_terminal else track(pending, "Captioning", len(inputs), skipped):
                    error = pending[path]
                    records = [error.to_record()] if error else next(results)
                    if streams:  # A long video's segments are shown as they come.
                        for record in records:
                            destination.add([processor.process(record)])
                    else:
                        destination.add([processor.process(record) for record in records])
                destination.finish()
        return processor.summary(len(inputs), destination.replaced)

    @property
    def prints_one_file(self) -> bool:
        """Whether the job has a single input file and prints its result to the stream."""
        return (
            self._plan.single_file is not None
            and self._plan.output is None
            and not self._plan.writes_sidecars
        )

    @cached_property
    def _plan(self) -> Plan:
        return Plan(self)

    def _destination(
        self, captioner: Captioner, inputs: list[str], processor: RecordProcessor, stream: TextIO
    ) -> Destination:
        plan = self._plan
        if not (plan.output or plan.writes_sidecars):
            return writers.StreamOutput(stream, self._writer(captioner))
        # These are slow to import, and a caption that is only printed has no use for them.
        from limner.jobs.output_file import OutputFile
        from limner.jobs.settings import Settings
        from limner.jobs.sidecars import Sidecars

        settings = Settings(plan, captioner)
        if plan.output:
            return OutputFile(plan.output, self._writer(captioner), inputs, settings, self.overwrite)
        return Sidecars(plan, settings, processor)

    def _writer(self, captioner: Captioner) -> writers.Writer:
        if self._plan.format == "text":
            return writers.TextWriter(with_paths=not self._plan.single_file)
        if self._plan.format == "csv":
            options, is_timed = self.options, self.segments is not None
            return writers.CsvWriter(
                is_timed, bool(options.keywords), captioner.models.gives_support, options.read
            )
        if self._plan.format == "coco":
            return writers.CocoWriter(common_folder(self._plan.paths))
        if self._plan.format == "jsonl":
            return writers.JsonlWriter()
        return writers.VttWriter() if self._plan.format == "vtt" else writers.SrtWriter()

    def _caption(self, captioner: Captioner, paths: list[str]) -> Generator[Iterable[Record], None, None]:
        # A file that is captioned by itself has no others to take down, and saves a helper's start.
        task = CaptionTask(
            self.options,
            self._plan.lengths,
            self.batch_size or captioner.models.batch_size,
            not self.prints_one_file,
            for_xmp=self._plan.format == "xmp",
        )
        model = None if self.model is None else os.fspath(self.model)
        return run_task(task, captioner, model, self._plan.engine, self.cluster, self.workers, paths)


def _pending(inputs: dict[str, MediaError | None], destination: Destination) -> dict[str, MediaError | None]:
    """Return the inputs that still need a record, each with its error if one is known already."""
    pending: dict[str, MediaError | None] = {}
    for path, known_error in inputs.items():
        try:
            if known_error or destination.needs(path):
                pending[path] = known_error
        except MediaError as error:
            pending[path] = error
    return pending
