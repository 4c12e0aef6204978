"""Work out an item's split from the annotations, from list files beside them, from a name, or from a hash."""

import hashlib
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from limner.datasets.files import numbered_lines, read_text
from limner.text import name_some

log = logging.getLogger(__name__)

UNASSIGNED = "unassigned"  # An item gets this split if it has none while other items have one.
_KNOWN = ("train", "val", "test", UNASSIGNED)
_SPELLINGS = {
    **dict.fromkeys(["train", "training", "restval"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_SET_SUFFIX = re.compile(r"[\s_-]*(?:set|split|data)?\.?$")  # "Training set." means train.
_LIST_FILE = re.compile(r"(?:Flickr_8k\.)?(train|val|dev|test)(?:Images|_list)?\.txt", re.IGNORECASE)


def standard_split(name: object) -> str | None:
    text = "" if name is None else unicodedata.normalize("NFKC", str(name)).strip().lower()
    return _SPELLINGS.get(text) or _SPELLINGS.get(_SET_SUFFIX.sub("", text), text) or None


def split_named_by(text: str) -> str | None:
    """Return the split in a name such as captions_val2014, if it names exactly one."""
    found = {_SPELLINGS[word] for word in re.findall("[a-z]+", text.lower()) if word in _SPELLINGS}
    return found.pop() if len(found) == 1 else None


def split_of_folder(relative_path: str) -> str | None:
    """Return the split of a file under train/, val/ or test/."""
    folder, separator, _ = relative_path.partition("/")
    return _SPELLINGS.get(folder.lower()) if separator else None


def warn_of_unknown_splits(names: Iterable[str], source: Path) -> None:
    """Name the splits that training will pass over, given the split of each item."""
    counts = Counter(names)
    if unknown := [f"{name!r} ({count:,})" for name, count in counts.items() if name not in _KNOWN]:
        log.warning(
            "%s: not known as a split, so used only where asked for by name: %s; write train, val or test",
            source,
            name_some(unknown),
        )


def listed_splits(folder: Path) -> dict[str, str]:
    """Read each id's split from the list files that Flickr8k, Flickr30k and MSVD come with."""
    splits: dict[str, str] = {}
    for path in sorted(folder.glob("*.txt")):
        if match := _LIST_FILE.fullmatch(path.name):
            splits |= {line: _SPELLINGS[match[1].lower()] for _, line in numbered_lines(read_text(path))}
    return splits


def hashed_split(item_id: str) -> str:
    """Assign 80% to train, 10% to val and 10% to test by the id alone, so that new files move no old ones."""
    digest = hashlib.sha256(item_id.encode(errors="surrogatepass")).digest()
    return {0: "val", 1: "test"}.get(int.from_bytes(digest[:8]) % 10, "train")
