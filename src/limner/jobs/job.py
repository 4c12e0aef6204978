"""Caption files and folders into any output format, and resume where an earlier run stopped."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TextIO

from pydantic import TypeAdapter

from limner.captioner import Captioner, load
from limner.environment import Engine
from limner.errors import MediaError, UsageError
from limner.jobs import formats, writers
from limner.jobs.inputs import common_folder, file_key, find_inputs, is_folder, relative_path
from limner.jobs.output_file import WORKING_FOLDER, OutputFile
from limner.jobs.records import CaptionTask, Destination, JobSummary, Record, RecordProcessor
from limner.jobs.running import check_cluster, run_task
from limner.jobs.sidecars import Sidecars, overwrite_log
from limner.loading.models import check_device
from limner.media.shots import SegmentLengths
from limner.media.walk import is_media_name
from limner.options import CaptionOptions, as_options, changed_flags, check_counts, check_shares
from limner.progress import track
from limner.store.user_files import Bounds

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
            have none.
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
    min_support: float = 0.0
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
        self._check_options()
        captioner = load(self.model, **asdict(self._engine))
        if self.min_support and not captioner.models.gives_support:
            raise UsageError(f"{self.model} gives no support; use mfeam, or --min-confidence")
        if (self.batch_size or 1) > 1 and not (captioner.models.is_quick or self.cluster):
            raise UsageError(f"{self.model} takes one file at a time; leave out --batch-size")
        if not self.cluster:
            check_device(self._engine)
        inputs = find_inputs(self._paths, self.exclude)
        captioner.models.check(self.options, list(inputs))
        self._check_output(inputs)
        stream = stream or sys.stdout
        needs_times = self._format in formats.SUBTITLES
        processor = RecordProcessor(
            needs_times, self.min_confidence, self.min_support, self.prepend, self.append
        )
        if self._format == "sidecar" and self.options.keywords:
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
        return self._single_file is not None and self._output is None and not self._writes_sidecars

    @cached_property
    def _paths(self) -> list[str]:
        paths = [self.paths] if isinstance(self.paths, str | os.PathLike) else self.paths
        return [os.fspath(path) for path in paths]

    @cached_property
    def _single_file(self) -> str | None:
        return self._paths[0] if len(self._paths) == 1 and not is_folder(self._paths[0]) else None

    @property
    def _output(self) -> Path | None:
        return None if self.output is None else Path(self.output)

    @property
    def _format(self) -> str:
        return self.format or formats.format_for(self._output)

    @property
    def _writes_sidecars(self) -> bool:
        is_subtitles = self._format in formats.SUBTITLES
        return self._format in formats.SIDECARS or (is_subtitles and not self._single_file)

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
        as_options(self.options)
        check_counts(batch_size=self.batch_size)
        check_shares(min_confidence=self.min_confidence, min_support=self.min_support)
        check_cluster(self.cluster, self.workers)
        if not (self._paths and all(self._paths)):
            raise UsageError("give at least one file or folder, and no empty name")
        if self._format not in formats.FORMATS:
            raise UsageError(f"unknown format {self._format!r}; choose from {', '.join(formats.FORMATS)}")
        if self.segments and self._format in formats.UNTIMED:
            raise UsageError(f"{self._format} has no place for segments; choose text, jsonl, csv, vtt or srt")
        if self.options.count > 1 and (self._format not in ("text", "jsonl") or self._lengths):
            raise UsageError(
                "only text and jsonl, without segments, have a place for alternatives to a caption"
            )
        if self.options.keywords and self._format not in ("text", "jsonl", "csv", *formats.SIDECARS):
            raise UsageError(
                f"{self._format} has no place for keywords; choose text, jsonl, csv, sidecar or xmp"
            )
        if self.embed and self._format != "xmp":
            raise UsageError("--embed needs --format xmp")
        if self.full_names and not self._writes_sidecars:
            raise UsageError("--full-names needs a format that is written beside each file, such as xmp")
        if self.keywords_only and not (self.options.keywords and self._format == "sidecar"):
            raise UsageError("--keywords-only needs --keywords and --format sidecar")
        if self._output and self._writes_sidecars:
            raise UsageError(f"{self._format} is written beside each of the files; leave out --output")
        if self.options.detail and self.min_support:
            raise UsageError(
                "a detailed caption has no support; use --detail-below in place of --min-support"
            )
        is_extension = re.fullmatch(r"(\.[\w-]+)+", self._suffix)
        if not is_extension or is_media_name("a" + self._suffix) or self._suffix.lower() == ".xmp":
            raise UsageError(
                f"{self.sidecar_extension!r} cannot be a text sidecar's extension; try txt or caption"
            )
        self._check_all_are_used()

    def _check_all_are_used(self) -> None:
        if self._suffix != ".txt" and self._format != "sidecar":
            raise UsageError("--sidecar-extension needs --format sidecar; give that, or leave it out")
        if self.overwrite and not (self._output or self._writes_sidecars):
            raise UsageError(
                "--overwrite replaces files, and this job prints; give --output, or leave it out"
            )
        if (self.batch_size or 1) > 1 and self._lengths:
            raise UsageError("segments are captioned one at a time; leave out --batch-size")
        if self.options.read and self._format in formats.SUBTITLES:
            flag = "--detail" if self.options.detail else "--read"
            raise UsageError(f"{flag} is for images, and {self._format} for videos; leave out {flag}")
        # The unwritten caption still counts where it decides which files get their keywords.
        is_caption_unused = self.keywords_only and not (self.min_confidence or self.min_support)
        if is_caption_unused and (unused := changed_flags(self.options, "keywords", "vocabulary")):
            raise UsageError(f"--keywords-only writes no caption; leave out {unused[0]}")

    def _check_output(self, inputs: Iterable[str]) -> None:
        if (output := self._output) is None:
            return
        real = Path(os.path.realpath(output))
        if output.exists() and not real.is_file():
            raise UsageError(f"{output}: not a regular file; give --output a file's name")
        if is_media_name(real.name) or file_key(str(output)) in map(file_key, inputs):
            raise UsageError(f"{output}: that names a picture or a video; choose another --output")
        # A mistyped input must not replace a good output with a single error.
        if self.overwrite and not any(map(os.path.lexists, self._paths)):
            raise MediaError("no such file", self._paths[0])

    def _destination(
        self, captioner: Captioner, inputs: list[str], processor: RecordProcessor, stream: TextIO
    ) -> Destination:
        if not (self._output or self._writes_sidecars):
            return writers.StreamOutput(stream, self._writer(captioner))
        # A job that began with an earlier built-in model keeps its captions, and goes on with today's.
        settings, earlier = self._settings(captioner), {"model": captioner.models.fingerprint()}
        if self._output:
            writer = None if self._format == "jsonl" else self._writer(captioner)
            settings |= self._path_settings(self._output)
            in_effect = partial(self._in_effect, captioner)
            return OutputFile(self._output, writer, inputs, settings, earlier, self.overwrite, in_effect)
        identity = [self._suffix, *map(file_key, self._paths)]
        logs = [overwrite_log([each, *identity]) for each in (settings | earlier, settings)]
        overwritten = next((each for each in logs if each.path.exists()), logs[-1])
        return Sidecars(
            self._format,
            self._suffix,
            processor,
            overwritten if self.overwrite else None,
            self.full_names,
            self.embed,
            Bounds(self._paths),
        )

    def _writer(self, captioner: Captioner) -> writers.Writer:
        if self._format == "text":
            return writers.TextWriter(with_paths=not self._single_file)
        if self._format == "csv":
            options, is_timed = self.options, self.segments is not None
            return writers.CsvWriter(
                is_timed, bool(options.keywords), captioner.models.gives_support, options.read
            )
        if self._format == "coco":
            return writers.CocoWriter(common_folder(self._paths))
        if self._format == "jsonl":
            return writers.JsonlWriter()
        return writers.VttWriter() if self._format == "vtt" else writers.SrtWriter()

    def _settings(self, captioner: Captioner) -> dict[str, Any]:
        """Return the settings that decide what is written, which a resumed job must repeat.

        Defaults are left out, so that a later version with more options can resume the job.
        """
        options = TypeAdapter(CaptionOptions).dump_python(self.options, mode="json", exclude_defaults=True)
        lengths = self._lengths
        vocabulary = json.dumps(self.options.vocabulary).encode()
        others = {
            "vocabulary": self.options.vocabulary and f"digest {hashlib.sha256(vocabulary).hexdigest()[:12]}",
            "model": captioner.models.fingerprint(),
            "format": self._format,
            "segments": lengths and [lengths.shortest, lengths.longest],
            "frame_spacing": lengths and lengths.frame_spacing,
            "keywords_only": self.keywords_only,
            "full_names": self.full_names,
            "embed": self.embed,
            "prepend": self.prepend,
            "append": self.append,
            "min_confidence": self.min_confidence,
            "min_support": self.min_support,
        }
        return options | {name: value for name, value in others.items() if value}

    def _in_effect(self, captioner: Captioner, stored: dict[str, Any]) -> dict[str, Any]:
        """Drop what an earlier release stored and this one refuses, so that the job resumes without it."""
        refused = [name for name in ("prefix", "prompt") if not stored.get(name, "").strip()]
        if self.options.sample:
            refused.append("beam")
        if self._format in formats.SUBTITLES:
            refused += ["read", "detail", "detail_below", "detail_model"]
        if stored.get("gender"):
            try:
                captioner.models.check(as_options(self.options, gender=True))
            except UsageError:
                refused.append("gender")
        return {name: value for name, value in stored.items() if name not in refused}

    def _path_settings(self, output: Path) -> dict[str, str]:
        """Return what the output's file names depend on. Moving the whole tree does not change it."""
        settings = {}
        folder = output.resolve().parent
        if not all(Path(path).is_absolute() for path in self._paths):
            settings[WORKING_FOLDER] = relative_path(str(Path.cwd()), str(folder))
        if self._single_file and self._format in ("text", *formats.SUBTITLES):  # These omit the file's name.
            settings["input"] = os.path.normpath(self._single_file)
        return settings

    def _caption(self, captioner: Captioner, paths: list[str]) -> Generator[Iterable[Record], None, None]:
        # A file that is captioned by itself has no others to take down, and saves a helper's start.
        task = CaptionTask(
            self.options,
            self._lengths,
            self.batch_size or captioner.models.batch_size,
            not self.prints_one_file,
        )
        model = None if self.model is None else os.fspath(self.model)
        return run_task(task, captioner, model, self._engine, self.cluster, self.workers, paths)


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
