"""What a job's arguments come to, and whether they fit together."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from limner.environment import Engine
from limner.errors import MediaError, UsageError
from limner.jobs import formats
from limner.jobs.inputs import file_key, is_folder
from limner.jobs.running import check_cluster
from limner.media.shots import SegmentLengths
from limner.media.walk import is_media_name
from limner.options import as_options, changed_flags, check_counts, check_shares

if TYPE_CHECKING:
    from limner.jobs.job import CaptionJob


class Plan:
    """A job's arguments, with the defaults that they imply."""

    def __init__(self, job: "CaptionJob") -> None:
        self.job = job
        paths = [job.paths] if isinstance(job.paths, str | os.PathLike) else job.paths
        self.paths: list[str] = [os.fspath(path) for path in paths]
        self.single_file = self.paths[0] if len(self.paths) == 1 and not is_folder(self.paths[0]) else None
        self.output = None if job.output is None else Path(job.output)
        self.format = job.format or formats.format_for(self.output)
        is_subtitles = self.format in formats.SUBTITLES
        self.writes_sidecars = self.format in formats.SIDECARS or (is_subtitles and not self.single_file)
        self.suffix = "." + job.sidecar_extension.removeprefix(".")
        self.lengths = job.segments or (SegmentLengths() if is_subtitles else None)

    @property
    def engine(self) -> Engine:
        return Engine(self.job.device, self.job.runtime, self.job.precision, self.job.quality)

    def check_options(self) -> None:
        job = self.job
        as_options(job.options)
        check_counts(batch_size=job.batch_size)
        check_shares(min_confidence=job.min_confidence, min_support=job.min_support)
        check_cluster(job.cluster, job.workers)
        if not (self.paths and all(self.paths)):
            raise UsageError("give at least one file or folder, and no empty name")
        if self.format not in formats.FORMATS:
            raise UsageError(f"unknown format {self.format!r}; choose from {', '.join(formats.FORMATS)}")
        if job.segments and self.format in formats.UNTIMED:
            raise UsageError(f"{self.format} has no place for segments; choose text, jsonl, csv, vtt or srt")
        if job.options.count > 1 and (self.format not in ("text", "jsonl") or self.lengths):
            raise UsageError(
                "only text and jsonl, without segments, have a place for alternatives to a caption"
            )
        if job.options.keywords and self.format not in ("text", "jsonl", "csv", *formats.SIDECARS):
            raise UsageError(
                f"{self.format} has no place for keywords; choose text, jsonl, csv, sidecar or xmp"
            )
        if job.embed and self.format != "xmp":
            raise UsageError("--embed needs --format xmp")
        if job.full_names and not self.writes_sidecars:
            raise UsageError("--full-names needs a format that is written beside each file, such as xmp")
        if job.keywords_only and not (job.options.keywords and self.format == "sidecar"):
            raise UsageError("--keywords-only needs --keywords and --format sidecar")
        if self.output and self.writes_sidecars:
            raise UsageError(f"{self.format} is written beside each of the files; leave out --output")
        if job.options.detail and job.min_support:
            raise UsageError(
                "a detailed caption has no support; use --detail-below in place of --min-support"
            )
        is_extension = re.fullmatch(r"(\.[\w-]+)+", self.suffix)
        if not is_extension or is_media_name("a" + self.suffix) or self.suffix.lower() == ".xmp":
            raise UsageError(
                f"{job.sidecar_extension!r} cannot be a text sidecar's extension; try txt or caption"
            )
        self._check_all_are_used()

    def _check_all_are_used(self) -> None:
        job = self.job
        if self.suffix != ".txt" and self.format != "sidecar":
            raise UsageError("--sidecar-extension needs --format sidecar; give that, or leave it out")
        if job.overwrite and not (self.output or self.writes_sidecars):
            raise UsageError(
                "--overwrite replaces files, and this job prints; give --output, or leave it out"
            )
        if (job.batch_size or 1) > 1 and self.lengths:
            raise UsageError("segments are captioned one at a time; leave out --batch-size")
        if job.options.read and self.format in formats.SUBTITLES:
            flag = "--detail" if job.options.detail else "--read"
            raise UsageError(f"{flag} is for images, and {self.format} for videos; leave out {flag}")
        # The unwritten caption still counts where it decides which files get their keywords.
        is_caption_unused = job.keywords_only and not (job.min_confidence or job.min_support)
        unused = changed_flags(job.options, "keywords", "vocabulary", "always_best")
        if is_caption_unused and unused:
            raise UsageError(f"--keywords-only writes no caption; leave out {unused[0]}")

    def check_output(self, inputs: Iterable[str]) -> None:
        if (output := self.output) is None:
            return
        real = Path(os.path.realpath(output))
        if output.exists() and not real.is_file():
            raise UsageError(f"{output}: not a regular file; give --output a file's name")
        if is_media_name(real.name) or file_key(str(output)) in map(file_key, inputs):
            raise UsageError(f"{output}: that names a picture or a video; choose another --output")
        # A mistyped input must not replace a good output with a single error.
        if self.job.overwrite and not any(map(os.path.lexists, self.paths)):
            raise MediaError("no such file", self.paths[0])
