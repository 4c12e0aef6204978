"""Tags a library's pictures with a user's own words, from the embeddings that it holds."""

import json
import sqlite3
from collections.abc import Sequence

from limner.concepts.evidence import Evidence
from limner.concepts.match import Match
from limner.encoder.texts import TextEncoder
from limner.library.showing import show_contents
from limner.library.tables import AMONG, as_list, column, set_setting, setting
from limner.library.vectors import unpack
from limner.loading.judges import open_tagger
from limner.loading.models import concept_index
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
    vocabulary = setting(database, "vocabulary")
    if not vocabulary or not (ids := column(database, "SELECT id FROM moments WHERE own_keywords IS NULL")):
        return
    options = CaptionOptions(vocabulary=json.loads(vocabulary))
    lines = options.vocabulary_lines
    directions = encoder.cached_directions([entry for line in lines for entry in line])
    index, (tagger, probe) = concept_index(encoder.config, encoder.engine), open_tagger(encoder.config)

    def tags(row: sqlite3.Row) -> tuple[str, ...]:
        evidence = Evidence(Match(unpack(row["vector"]), index), probe)
        return (
            ()
            if row["form"] == "blank"
            else tagger.own_keywords(evidence, lines, directions, options.keywords, or_none=True)
        )

    query = f"SELECT id, content, form, vector FROM moments JOIN embeddings ON moment = id WHERE id {AMONG}"
    batches = [ids[at : at + _BATCH] for at in range(0, len(ids), _BATCH)]
    for batch in track(batches, "Tagging", len(batches)):
        rows = database.execute(query, [as_list(batch)]).fetchall()
        values = [(json.dumps(tags(row)), row["id"]) for row in rows]
        with transaction(database):
            database.executemany("UPDATE moments SET own_keywords = ? WHERE id = ?", values)
            show_contents(database, [row["content"] for row in rows])
