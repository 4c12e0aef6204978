"""What a library keeps of a file's metadata, and how it reads that."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from threading import Lock

from limner.errors import MediaError
from limner.jobs.sidecar_log import SidecarLog
from limner.media.reader import media_digest
from limner.metadata.facts import Facts, read_facts
from limner.metadata.places import can_name_places
from limner.metadata.takeout import Takeout

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Description:
    """A person's words in a file or a sidecar.

    Attributes:
        made: When they were written, as well as can be told.
        mark: For a correction that Limner wrote down, its revision's mark. For words that a person has
            written over Limner's, the digests of those.
        is_correction: Whether Limner wrote them down.
        is_plain: Whether they are in a text file, which does not say who wrote it.
        is_of_copy: Whether another file has the same content. It is not stored.
    """

    text: str
    made: float = 0.0
    mark: str = ""
    is_correction: bool = False
    is_plain: bool = False
    is_of_copy: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Known:
    """The `facts` of a row of `files`.

    Attributes:
        place: The town, the region, the country, and then any other names.
        past: The descriptions that it had before, and when they were made. A backup may bring one back.
        modified: When the file or a sidecar was last written.
        is_unplaced: Whether it has a position, which this install could not name.
    """

    descriptions: list[Description] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    taken: str | None = None
    place: list[str] = field(default_factory=list)
    past: dict[str, float] = field(default_factory=dict)
    modified: float = 0.0
    shutter: str = ""
    is_live_photo: bool = False
    is_unplaced: bool = False

    @classmethod
    def load(cls, stored: str) -> "Known":
        values = json.loads(stored)
        return cls(
            **values | {"descriptions": [Description(**each) for each in values.get("descriptions", [])]}
        )

    def dump(self) -> str:
        return json.dumps({name: value for name, value in asdict(self).items() if value})

    def after(self, earlier: "Known") -> "Known":
        """Date the descriptions by what the same file held before. A new rating makes no words newer."""
        made = earlier.past | {each.text: each.made for each in earlier.descriptions}
        # Some programs keep a file's time as they edit it. Only a backup's is older than it was.
        now = time.time() if earlier.modified and self.modified >= earlier.modified else None
        dated = [replace(each, made=made.get(each.text, now or each.made)) for each in self.descriptions]
        past = {text: at for text, at in made.items() if all(text != each.text for each in dated)}
        return replace(self, descriptions=dated, past=past)


def descriptions_of(facts: Facts) -> list[Description]:
    """Until one of them changes, the descriptions are taken to be of one age."""
    sources = [(each, facts.descriptions_in(each)) for each in facts.sources]
    made = min(
        max((each.modified for each, texts in sources if texts or each.correction), default=0), time.time()
    )
    found: dict[str, Description] = {}
    for source, texts in sources:
        mark = "" if source.correction else " ".join(source.digests)
        for text in texts:
            found.setdefault(text, Description(text, made, mark, is_plain=source.is_plain))
        if text := source.correction:
            found.setdefault(text, Description(text, made, source.corrected, is_correction=True))
    return list(found.values())


class Reader:
    """Reads the metadata of one run's files, in any number of threads."""

    def __init__(self, stack: ExitStack) -> None:
        self._takeout, self._stack, self._lock = Takeout(), stack, Lock()
        self._logs: dict[str, SidecarLog] = {}

    def read(self, path: str, digest: str) -> Known:
        facts = read_facts(Path(path), self._takeout, self._text_sidecar(path, digest))
        for name in filter(None, (each.damaged for each in facts.sources)):
            log.warning("%s: its sidecar %s is damaged, and is not read; repair or remove it", path, name)
        place, itself = facts.place, facts.sources[-1]
        return Known(
            descriptions_of(facts),
            facts.titles,
            facts.tags,
            facts.taken,
            [place.town, place.region, place.country, *place.others] if any(place) else [],
            modified=max(each.modified for each in facts.sources),
            shutter=itself.shutter,
            is_live_photo=bool(itself.live_photo),
            is_unplaced=bool(facts.position) and not can_name_places(),
        )

    def _text_sidecar(self, path: str, digest: str) -> Path | None:
        """Return the first that a job of Limner's did not write."""
        for base in (path, os.path.splitext(path)[0]):  # noqa: PTH122
            for suffix in (".txt", ".caption", ".TXT", ".CAPTION"):
                if os.path.isfile(base + suffix) and not self._is_ours(Path(base + suffix), path, digest):  # noqa: PTH113
                    return Path(base + suffix)
        return None

    def _is_ours(self, sidecar: Path, path: str, digest: str) -> bool:
        suffix = sidecar.suffix.lower()
        with self._lock:
            if suffix not in self._logs:
                self._logs[suffix] = SidecarLog(suffix, [{"model": None}])
                self._stack.enter_context(self._logs[suffix].open())
            with suppress(MediaError):
                return self._logs[suffix].wrote(path, digest, media_digest(sidecar))
        return False


@contextmanager
def reading() -> Iterator[Reader]:
    with ExitStack() as stack:
        yield Reader(stack)
