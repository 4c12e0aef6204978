"""What the library's routes share: their parameters, the way to the library, and a hit as JSON."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import Path, Query, Request

from limner.errors import MediaError
from limner.jobs.writers import as_cell_text
from limner.library.library import Library
from limner.library.records import Hit
from limner.server.errors import HTTPError

Record = dict[str, Any]
Id = Annotated[int, Path(ge=0, lt=2**63)]
Time = Annotated[float | None, Query(ge=0, allow_inf_nan=False, description="Seconds into that video.")]


@contextmanager
def library_of(request: Request) -> Iterator[Library]:
    try:
        yield request.app.state.library
    except MediaError as error:
        raise HTTPError(404, error.cause) from None


def as_records(request: Request, hits: Iterable[Hit]) -> list[Record]:
    tokens = request.app.state.tokens
    return [
        hit.to_record()
        | {"path": spelled(hit.path), "id": hit.id, "token": tokens.of(hit.id)}
        | {"version": hit.version, "model_caption": hit.model_caption}
        | ({"companions": list(map(spelled, hit.companions))} if hit.companions else {})
        for hit in hits
    ]


def spelled(path: str) -> str:
    """Spell out a name that is not valid UTF-8, as in a CSV, whose readers take it back."""
    return as_cell_text(path)


def unspelled(path: str) -> str:
    """Return the folder that a request names."""
    if "\0" in path:
        raise HTTPError(400, "no folder's name holds a zero byte")
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), path)
