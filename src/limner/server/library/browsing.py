"""Search, list and count a library's files."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import anyio
from fastapi import APIRouter, Depends, Query, Request

from limner.library.hits import moment_at
from limner.library.records import Count
from limner.server.errors import HTTPError
from limner.server.library.records import (
    Id,
    Record,
    Time,
    as_records,
    library_of,
    spelled,
    unspelled,
)
from limner.server.uploads import unless_abandoned

router = APIRouter()
Size = Annotated[int, Query(ge=1, le=500)]
Offset = Annotated[int, Query(ge=0, lt=2**63)]
Words = Annotated[str, Query(max_length=1000)]
_grouping = anyio.CapacityLimiter(1)  # The library keeps the groups, so a second request gains by waiting.


def _filters(
    kind: Literal["image", "video"] | None = None,
    since: Annotated[Words, Query(description='A year, a month or a day; "none" for no date.')] = "",
    until: Words = "",
    folder: Annotated[str, Query(max_length=4096)] = "",
    place: Words = "",
    keyword: Words = "",
    checked: Annotated[bool | None, Query(description="Whether it has a person's caption.")] = None,
) -> dict[str, Any]:
    texts = {"since": since, "until": until, "folder": unspelled(folder), "place": place, "keyword": keyword}
    return {name: text for name, text in texts.items() if text} | {"kind": kind, "checked": checked}


Filters = Annotated[dict[str, Any], Depends(_filters)]


@router.get("/v1/search")
def search(
    request: Request,
    filters: Filters,
    q: Words = "",
    like: Annotated[int | None, Query(ge=0, lt=2**63, description="A file's id, in place of `q`.")] = None,
    at: Time = None,
    n: Size = 10,
    sort: Literal["score", "date"] | None = None,
) -> list[Record]:
    """The files that match best, each at its best moment. Without `q` or `like`, the files by date."""
    if at is not None and like is None:
        raise HTTPError(400, "at is a time in the video that like names; give like too")
    with library_of(request) as library:
        example = None if like is None else moment_at(library.get(like), at)
        return as_records(request, library.search(q, n, like=example, sort=sort, **filters))


@router.get("/v1/library/query")
def understand(request: Request, q: Words) -> Record:
    """What a search makes of a sentence: its `text`, and any `place`, `since` and `until`."""
    with library_of(request) as library:
        return library.understand(q)._asdict()


@router.get("/v1/library/files")
def files(
    request: Request,
    filters: Filters,
    n: Size = 100,
    offset: Offset = 0,
    sort: Literal["path", "date"] = "path",
    unchecked: bool = False,
) -> Record:
    """A page of the files. With `unchecked`, those that await a person, least supported first."""
    with library_of(request) as library:
        hits = library.browse(n, offset, unchecked=unchecked, sort=sort, **filters)
        return {"total": library.count(**filters), "files": as_records(request, hits)}


@router.get("/v1/library/counts/{by}")
def counts(
    request: Request,
    by: Literal["dates", "places", "folders", "keywords"],
    filters: Filters,
    within: Annotated[str, Query(max_length=4096, description="An earlier answer's value, to divide.")] = "",
) -> list[Record]:
    """How many files each value of a filter would give."""
    with library_of(request) as library:
        counters: dict[str, Callable[[], list[Count]]] = {
            "dates": lambda: library.dates(within, **filters),
            "places": lambda: library.places(within, **filters),
            "folders": lambda: library.folders(unspelled(within) or None, **filters),
            "keywords": lambda: library.keywords(**filters),
        }
        found = counters[by]()
    return [
        {"value": spelled(value), "label": spelled(label), "count": count} for value, label, count in found
    ]


@router.get("/v1/library/duplicates")
async def duplicates(request: Request, filters: Filters, n: Size = 20, offset: Offset = 0) -> Record:
    """A page of the groups of files that look nearly the same."""

    def group() -> Record:
        with library_of(request) as library:
            groups = library.duplicates(**filters)
        return {"total": len(groups), "groups": [as_records(request, each) for each in groups[offset:][:n]]}

    await request.receive()  # This is the empty body. What comes next says that the client has gone.
    with request.app.state.queue.admit():
        return await unless_abandoned(request, anyio.to_thread.run_sync(group, limiter=_grouping))


@router.get("/v1/library/files/{file}")
def moments(request: Request, file: Id) -> list[Record]:
    """The whole file, and then each shot of a video."""
    with library_of(request) as library:
        return as_records(request, library.get(file))


@router.get("/v1/library/files/{file}/transcript")
def transcript(request: Request, file: Id) -> list[Record]:
    """What is said in a video, line by line."""
    with library_of(request) as library:
        return [line._asdict() for line in library.transcript(file)]
