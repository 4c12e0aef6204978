"""Write `--output FILE` so that a job can resume after a kill or a full disk.

The job's `Progress` holds the results, and the output shows them. It is always saved before the output is
written, with the digests by which the next run tells whether a person has edited the output since.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from limner.errors import UsageError
from limner.jobs.contents import captioned_content
from limner.jobs.corrections import with_csv_corrections, with_jsonl_corrections
from limner.jobs.inputs import file_key
from limner.jobs.progress import JobState, open_progress, progress_folder, stopping_on_failure
from limner.jobs.records import Destination, Record
from limner.jobs.replaced import ReplacedWords, whole_text
from limner.jobs.results import Result, Results, follow_contents, words_digest
from limner.jobs.settings import Settings
from limner.jobs.writers import CsvWriter, JsonlWriter, Writer
from limner.store.files import current_stamp, file_digest
from limner.store.user_files import check_rewritable, write_user_file


@dataclass
class OutputFile(Destination):
    """Writes all records to one file. JSONL grows while the job runs, and the others appear at its end."""

    name: Path
    writer: Writer
    inputs: Sequence[str]
    settings: Settings
    overwrite: bool

    def __post_init__(self) -> None:
        self._path = Path(os.path.realpath(self.name))  # A link is kept, and shares its target's lock.
        self._grows = isinstance(self.writer, JsonlWriter)
        self.replaced: ReplacedWords = ReplacedWords()
        self._has_started = self._is_rearranged = False
        self._stamps: dict[str, int | None] = {}  # of the files as they were before they were captioned

    @contextmanager
    def open(self) -> Iterator[None]:
        """Lock the output against other jobs, and load the results of an earlier run."""
        with stopping_on_failure(self.name):
            if not progress_folder(self._path).exists():
                self._refuse_foreign_file()  # Refuse now, so that no folder is left beside the file.
            if self._path.exists():
                check_rewritable(self._path)
        with open_progress(self._path, self.name, self.overwrite) as self._progress:
            with stopping_on_failure(self.name):
                self._digest_when_read = self._digest()
                stored = self._stored_results()
                self._replaces_words = self.overwrite and not stored and not self._is_all_limners()
                self._kept = follow_contents(stored, self.inputs)
                self._is_rearranged |= _records_of(self._kept) != _records_of(stored)
            yield

    def needs(self, path: str) -> bool:
        self._stamps[path] = current_stamp(path)
        return file_key(path) not in self._kept

    def add(self, records: list[Record]) -> None:
        with stopping_on_failure(self.name):
            self._start()
            path = records[0]["path"]
            content = captioned_content(path, self._stamps.get(path))
            self._progress.add(file_key(path), Result(records, content, words_digest(records)))
            if self._grows:
                with self._path.open("ab") as file:
                    file.write(self.writer.document(records).encode())

    def finish(self) -> None:
        with stopping_on_failure(self.name):
            self._start()
            results = dict(self._progress.results)
            if self._grows:  # A person may have corrected it while the job ran.
                self._digest_when_read = self._digest()
                results = with_jsonl_corrections(results, self._path)
            # Files of earlier runs that this run was not given keep their captions, and come first.
            in_order = {key: results.pop(key) for key in map(file_key, self.inputs) if key in results}
            self._write(results | in_order, finished=True)

    def _start(self) -> None:
        """Replace the old progress only once there is a result, so that a broken model destroys nothing."""
        if self._has_started:
            return
        if self._replaces_words:
            self.replaced.save(self.name, [whole_text(self._path)])
            self.replaced.count = 1
        if self._grows:
            self._write(self._kept, finished=False)  # No new line may follow a torn one.
        else:
            self._save(self._kept, [self._digest_when_read])
        self._has_started = True

    def _write(self, results: Results, finished: bool) -> None:
        records = (record for result in results.values() for record in result.records)
        content = self.writer.document(records).encode()
        if self._digest() != self._digest_when_read:
            raise self._changed_by_others()
        digest = hashlib.sha256(content).hexdigest() if content else None
        self._save(results, [self._digest_when_read, digest])  # A kill may leave the old content or the new.
        write_user_file(self._path, content)
        self._is_rearranged = False
        self._save(results, [] if self._grows else [digest], finished)  # A growing file is always read.

    def _save(self, results: Results, digests: list[str | None], finished: bool = False) -> None:
        self._progress.save(JobState(self.settings.values, digests, finished, self._is_rearranged), results)

    def _stored_results(self) -> Results:
        """Return the results that need not be made again. Files that failed are tried again."""
        if (state := self._progress.state) is None:
            self._refuse_foreign_file()
            return {}
        refusal = self.settings.refusal(state.settings, self.name)
        if self.overwrite and (state.finished or refusal):
            return {}
        if self._digest_when_read is None and None not in state.digests:
            return {}  # The output was deleted, so the job starts again.
        try:
            results = self._with_corrections(state, reads_table=not (self.overwrite or refusal))
        except UsageError:
            if not self.overwrite:
                raise
            return {}
        results = {key: result for key, result in results.items() if not result.is_failure}
        if refusal and results:
            raise refusal
        self._is_rearranged = state.is_rearranged
        return results

    def _with_corrections(self, state: JobState, reads_table: bool) -> Results:
        """Return the results as a person has edited them. Raise UsageError if the edits cannot be read."""
        results = self._progress.results
        if self._digest_when_read in state.digests:
            return results
        if not state.is_rearranged:  # Otherwise there is no telling which picture a line is about.
            if self._grows:
                return with_jsonl_corrections(results, self._path)
            if reads_table and isinstance(self.writer, CsvWriter):
                return with_csv_corrections(results, self.name, self.writer.columns, state.finished)
        raise self._changed_by_others()

    def _is_all_limners(self) -> bool:
        """Whether the output holds nothing that a person may have written."""
        if self._digest_when_read is None or (state := self._progress.state) is None:
            return self._digest_when_read is None
        try:
            results = self._with_corrections(state, reads_table=False)
        except UsageError:
            return False
        return all(result.is_failure or not result.is_a_persons for result in results.values())

    def _digest(self) -> str | None:
        return file_digest(self._path) if self._path.exists() and self._path.stat().st_size else None

    def _refuse_foreign_file(self) -> None:
        if not self.overwrite and self._digest():
            raise UsageError(
                f"{self.name}: it exists and is not the output of a job that can be resumed; "
                "choose another --output, or pass --overwrite"
            )

    def _changed_by_others(self) -> UsageError:
        return UsageError(
            f"{self.name}: it has been changed since Limner wrote it; "
            "choose another --output, or pass --overwrite to start again"
        )


def _records_of(results: Results) -> dict[str, list[Record]]:
    return {key: result.records for key, result in results.items()}
