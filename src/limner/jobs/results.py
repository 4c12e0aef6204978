"""Ties each result of a job to a content, so that it follows its picture with any correction."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from limner.jobs.contents import Content, is_gone, read_content, text_digest
from limner.jobs.inputs import file_key
from limner.jobs.records import Record

log = logging.getLogger(__name__)

WORDS = ("caption", "keywords", "text")  # the parts of a record that a person may correct


class Result(NamedTuple):
    """One file's records, the content that they tell of, and the `words_digest` of what Limner `wrote`."""

    records: list[Record]
    content: Content | None = None
    wrote: str = ""

    @property
    def is_a_persons(self) -> bool:
        return words_digest(self.records) != self.wrote

    @property
    def is_failure(self) -> bool:
        """A failure to which a person has added anything, such as a caption, is that person's result."""
        return self.records[-1].keys() == {"path", "error"}


Results = dict[str, Result]  # by each file's key


def words_digest(records: Sequence[Record]) -> str:
    return text_digest([[record.get(name) for name in WORDS] for record in records])


def follow_contents(results: Results, inputs: Sequence[str]) -> Results:
    """Return the results that still hold, each under the path that now has its content.

    A result whose content is not known is taken at its word.
    """
    given = {file_key(path): path for path in inputs}
    now = {
        key: found for key in given if key in results and (found := read_content(key, results[key].content))
    }
    left = {
        key: content
        for key, (_, content, _) in results.items()
        if content and (now[key].digest != content.digest if key in now else is_gone(key))
    }
    # A new path is read only if it may hold a content that has left an old one.
    if sizes := {content.size for content in left.values()}:
        now |= {
            key: found for key in given if key not in results and (found := read_content(key, None, sizes))
        }
    by_a_person = {key for key in left if results[key].is_a_persons}
    arrived = {key: found for key, found in now.items() if key in left or key not in results}
    sources = _find_moves(arrived, left, by_a_person)

    dropped = {*sources.values(), *(key for key in left if key in now and key not in by_a_person)}
    for key in sorted((by_a_person & now.keys()) - dropped):
        log.warning("%s: it has changed, but its caption may be a person's, and stays", given[key])
    kept = {
        key: result._replace(content=now[key]) if key in now and key not in left else result
        for key, result in results.items()
        if key not in dropped
    }
    for key, source in sources.items():
        records = [record | {"path": given[key]} for record in results[source].records]
        kept[key] = Result(records, now[key], results[source].wrote)
    return kept


def _find_moves(
    arrived: dict[str, Content], left: dict[str, Content], by_a_person: set[str]
) -> dict[str, str]:
    """Return, for the paths at which a content has arrived, the path that it left."""
    holders = defaultdict(list)
    for key, content in left.items():
        holders[content.digest].append(key)
    sources = {key: holders[each.digest].pop() for key, each in arrived.items() if holders[each.digest]}
    # A person's caption gives up its place only by moving on itself.
    while blocked := (sources.keys() & by_a_person) - {*sources.values()}:
        sources = {key: source for key, source in sources.items() if key not in blocked}
    return sources
