"""Tags a library's pictures with a user's own words, from the embeddings that it holds."""

import json
import sqlite3
from collections.abc import Sequence

import numpy as np

from limner.concepts.matching import TAGGING_AS_AMONG
from limner.encoder.texts import TextEncoder
from limner.library.showing import show_contents
from limner.library.tables import AMONG, as_list, column, set_setting, setting
from limner.library.vectors import unpack
from limner.loading.models import aims_at
from limner.options import CaptionOptions
from limner.progress import track
from limner.store.database import transaction

_BATCH = 256


def adopt_vocabulary(database: sqlite3.Connection, vocabulary: Sequence[str]) -> None:
    """Record it. With an empty one, the model's own keywords stand again."""
    if (new := json.dumps(vocabulary) if vocabulary else None) != setting(database, "vocabulary"):
        with transaction(database):
            set_setting(database, "vocabulary", new)
            tagged = column(database, "SELECT DISTINCT content FROM moments WHERE own_keywords IS NOT NULL")
            database.execute("UPDATE moments SET own_keywords = NULL WHERE own_keywords IS NOT NULL")
            show_contents(database, tagged)


def tag_new_moments(database: sqlite3.Connection, encoder: TextEncoder) -> None:
    """A picture gets an entry if a search for that would find it, so that an entry may be in any language."""
    vocabulary = setting(database, "vocabulary")
    if not vocabulary or not (ids := column(database, "SELECT id FROM moments WHERE own_keywords IS NULL")):
        return
    options = CaptionOptions(vocabulary=json.loads(vocabulary))
    entries = [(line, entry) for line, its in enumerate(options.vocabulary_lines) for entry in its]
    aims = aims_at(encoder, [entry for _, entry in entries], TAGGING_AS_AMONG)
    directions = np.stack([each.direction for each in aims], axis=1)
    limits = np.array([each.least_good - each.offset for each in aims])

    def tags(margins: np.ndarray) -> list[str]:
        by_line: dict[int, str] = {}
        for at in sorted(np.flatnonzero(margins >= 0), key=lambda at: -margins[at]):
            by_line.setdefault(*entries[at])
        return list(dict.fromkeys(by_line.values()))[: options.keywords]

    query = f"SELECT id, content, form, vector FROM moments JOIN embeddings ON moment = id WHERE id {AMONG}"
    batches = [ids[at : at + _BATCH] for at in range(0, len(ids), _BATCH)]
    for batch in track(batches, "Tagging", len(batches)):
        rows = database.execute(query, [as_list(batch)]).fetchall()
        found = [
            [] if row["form"] == "blank" else tags(unpack(row["vector"]) @ directions - limits)
            for row in rows
        ]
        with transaction(database):
            values = [(json.dumps(each), row["id"]) for each, row in zip(found, rows, strict=True)]
            database.executemany("UPDATE moments SET own_keywords = ? WHERE id = ?", values)
            show_contents(database, [row["content"] for row in rows])
