"""Turn the model's records into those that a job writes, and count them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from limner.errors import MediaError
from limner.jobs.records import Record
from limner.jobs.tally import Tally

_UNTIMED = "an image has no times for subtitles; choose another --format"


@dataclass(frozen=True)
class Review:
    tally: Tally
    needs_times: bool
    min_confidence: float
    prepend: str
    append: str

    def __call__(self, records: Iterable[Record]) -> Iterator[Record]:
        return map(self._review, records)

    def _review(self, record: Record) -> Record:
        if self.needs_times and record.get("kind") == "image":
            record = MediaError(_UNTIMED, record["path"]).to_record()
        if "error" in record:
            self.tally.fail(MediaError(record["error"], record["path"]))
            return record
        if record["confidence"] < self.min_confidence:
            self.tally.doubt(record)
            kept = {name: value for name, value in record.items() if name not in ("caption", "alternatives")}
            return kept | {"skipped": f"confidence below {self.min_confidence:g}"}
        self.tally.caption(record["path"])
        others = [self._dress(each) for each in record.get("alternatives", ())]
        return self._dress(record) | ({"alternatives": others} if others else {})

    def _dress(self, record: Record) -> Record:
        return record | {"caption": _join(_join(self.prepend, record["caption"]), self.append)}


def _join(first: str, second: str) -> str:
    """With a space between, unless there is one or punctuation follows."""
    is_parted = not first or not second or first[-1].isspace() or second[0].isspace() or second[0] in ",.;:!?"
    return first + second if is_parted else f"{first} {second}"
