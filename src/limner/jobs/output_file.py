"""`--output FILE`: a journal while the job runs, and the whole file, in order, at its end."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from limner.errors import UsageError
from limner.jobs.inputs import file_key
from limner.jobs.journal import Journal, stopping_on_write_failure
from limner.jobs.records import Record, Result, Writer
from limner.store.files import write_atomically


@dataclass(frozen=True)
class _State:
    settings: dict[str, Any]
    digests: list[str | None]  # what the output may hold if nobody else has written it; None for nothing
    finished: bool = False


class OutputFile:
    """A `Destination`. Without a `writer` the output is JSONL, and is its own journal."""

    def __init__(
        self, path: Path, writer: Writer | None, inputs: Sequence[str], settings: dict[str, Any]
    ) -> None:
        self._name, self._writer, self._settings = path, writer, settings
        self._inputs = [file_key(each) for each in inputs]
        self._path = Path(os.path.realpath(path))  # a link stays a link, and shares its target's lock
        self._folder = self._path.with_name(f".{self._path.name}.limner")
        journal = self._folder / "journal.jsonl" if writer else self._path
        self._journal = Journal(journal, self._folder / "segments.jsonl")
        self._finished: dict[str, list[Record]] = {}
        self._digest_at_start: str | None = None

    @contextmanager
    def claim(self, overwrite: bool) -> Iterator["OutputFile"]:
        """Keep other jobs out, and take up what an earlier run left."""
        if not overwrite and not self._folder.exists():
            self._refuse_foreign_file()  # before anything is made beside it
        with stopping_on_write_failure(self._name):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                lock = FileLock(self._folder / "lock").acquire(blocking=False)
            except Timeout:
                raise UsageError(
                    f"{self._name}: another job is writing it; wait for that one, or choose another --output"
                ) from None
        with lock:
            with stopping_on_write_failure(self._name):
                self._digest_at_start = self._digest()
                self._finished = self._finished_earlier(overwrite)
            yield self

    def needs(self, path: str) -> bool:
        return file_key(path) not in self._finished

    def write(self, results: Iterable[Result]) -> None:
        answers = (list(result.records) for result in results)
        first = list(islice(answers, 1))  # nothing is replaced until the model has shown that it runs
        with stopping_on_write_failure(self._name):
            self._journal.replace(self._finished)
            self._save([self._digest_at_start])
        for records in chain(first, answers):
            with stopping_on_write_failure(self._name):
                self._journal.append(records)
        with stopping_on_write_failure(self._name):
            self._finish()

    def _finished_earlier(self, overwrite: bool) -> dict[str, list[Record]]:
        state = self._load()
        if state is None:
            if not overwrite:
                self._refuse_foreign_file()
            return {}
        changes = _changes(state.settings, self._settings)
        if overwrite and (state.finished or changes):
            return {}
        if self._writer and self._digest_at_start not in state.digests:
            if self._digest_at_start is not None and not overwrite:
                raise self._changed_by_others()
            return {}  # to delete the output is to ask for a new one
        try:
            results = {
                key: records for key, records in self._journal.read().items() if "error" not in records[-1]
            }
        except UsageError:
            if not overwrite:
                raise
            return {}
        if changes and results:
            raise UsageError(
                f"{self._name}: it was begun with {'; '.join(changes)}. "
                "Repeat those settings, choose another --output, or pass --overwrite"
            )
        return results

    def _finish(self) -> None:
        results = self._journal.read()
        # Files that this run was not given keep their captions, ahead of the rest.
        in_order = {key: results.pop(key) for key in self._inputs if key in results}
        results |= in_order
        if self._writer is None:
            self._journal.replace(results)
            self._save([], finished=True)
            return
        records = (record for records in results.values() for record in records)
        content = "".join(self._writer(records)).encode()
        if self._digest() != self._digest_at_start:
            raise self._changed_by_others()
        digest = hashlib.sha256(content).hexdigest() if content else None
        self._save([self._digest_at_start, digest])  # a kill may leave either
        write_atomically(self._path, content)
        self._save([digest], finished=True)

    def _digest(self) -> str | None:
        if not self._path.exists() or not self._path.stat().st_size:
            return None
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _load(self) -> _State | None:
        try:
            return _State(**json.loads((self._folder / "job.json").read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            return None

    def _save(self, digests: list[str | None], finished: bool = False) -> None:
        state = _State(self._settings, digests, finished)
        write_atomically(self._folder / "job.json", json.dumps(asdict(state)).encode())

    def _refuse_foreign_file(self) -> None:
        if self._path.exists() and self._path.stat().st_size:
            raise UsageError(
                f"{self._name}: it exists and is not the output of a job that can be resumed; "
                "choose another --output, or pass --overwrite"
            )

    def _changed_by_others(self) -> UsageError:
        return UsageError(
            f"{self._name}: it has been changed since Limner wrote it; "
            "choose another --output, or pass --overwrite to lose the changes"
        )


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    def shown(settings: dict[str, Any], name: str) -> str:
        return json.dumps(settings[name], ensure_ascii=False) if name in settings else "the default"

    return [
        f"{name} = {shown(before, name)}, not {shown(now, name)}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]
