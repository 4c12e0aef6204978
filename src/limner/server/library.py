"""The routes of `--library`. A request names a file only by its id, so it can reach no other."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import anyio
from fastapi import APIRouter, Query, Request
from fastapi import Path as InPath
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import FileResponse, Response

from limner.errors import MediaError
from limner.jobs.records import JobSummary
from limner.jobs.writers import as_cell_text
from limner.library.library import Library
from limner.library.records import Hit
from limner.media.moments import Moment
from limner.media.previews import read_preview
from limner.server.errors import HTTPError
from limner.server.uploads import Place, receive_json, unless_abandoned
from limner.text import printable

router = APIRouter()
FileId = Annotated[int, InPath(ge=0, lt=2**63)]
Count = Annotated[int, Query(ge=1, le=500)]
Time = Annotated[float | None, Query(ge=0, allow_inf_nan=False, description="Seconds into that video.")]
_decoding = anyio.CapacityLimiter(4)  # A grid asks for many pictures at once, and each may be large.


class Correction(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    caption: str = Field(max_length=10_000, description="An empty one takes the correction back.")
    at: float | None = Field(None, description="For one shot of a video: a time in it, in seconds.")


_BODY = {"required": True, "content": {"application/json": {"schema": Correction.model_json_schema()}}}


@router.get("/v1/search")
def search(
    request: Request,
    q: Annotated[str, Query(max_length=1000)] = "",
    like: Annotated[int | None, Query(ge=0, lt=2**63, description="A file's id, in place of `q`.")] = None,
    at: Time = None,
    n: Count = 10,
    kind: Literal["image", "video"] | None = None,
    since: str | None = None,
    until: str | None = None,
) -> list[dict[str, Any]]:
    """The files that match best, each at its best moment."""
    if at is not None and like is None:
        raise HTTPError(400, "at is a time in the video that like names; give like too")
    with _library(request) as library:
        example = None if like is None else _at(library.get(like), at)
        return _records(request, library.search(q, n, like=example, kind=kind, since=since, until=until))


@router.get("/v1/library/files")
def files(
    request: Request,
    n: Count = 100,
    offset: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    unchecked: bool = False,
) -> dict[str, Any]:
    """A page of the files by path. With `unchecked`, those that await a person, least supported first."""
    with _library(request) as library:
        return {
            "total": library.count(),
            "files": _records(request, library.browse(n, offset, unchecked=unchecked)),
        }


@router.get("/v1/library/files/{file}")
def moments(request: Request, file: FileId) -> list[dict[str, Any]]:
    """The whole file, and then each shot of a video."""
    with _library(request) as library:
        return _records(request, library.get(file))


@router.put("/v1/library/files/{file}/caption", openapi_extra={"requestBody": _BODY})
async def correct(request: Request, file: FileId) -> list[dict[str, Any]]:
    """Save a person's caption. It answers with the file's moments."""
    given = await receive_json(request, Correction, Place(), "LIMNER_MAX_CORRECTION_MIB", 1)
    with _library(request) as library:
        await asyncio.to_thread(library.correct, file, given.caption, at=given.at)
    return await asyncio.to_thread(moments, request, file)


@router.get("/v1/library/files/{file}/picture", response_class=Response)
async def picture(
    request: Request, file: FileId, at: Time = None, side: Annotated[int, Query(ge=16, le=2048)] = 320
) -> Response:
    """A JPEG of an image, or of the shot of a video at the time `at`."""

    def read() -> bytes:
        with _library(request) as library:
            hit = _at(library.get(file), at)
            span = None if hit.start is None or hit.end is None else (hit.start, hit.end)
            return read_preview(Moment(Path(hit.path), span) if span else hit.path, side)

    await request.receive()  # This is the empty body. What comes next says that the client has gone.
    content = await unless_abandoned(request, anyio.to_thread.run_sync(read, limiter=_decoding))
    return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=60"})


@router.get("/v1/library/files/{file}/video", response_class=Response)
def video(request: Request, file: FileId) -> Response:
    """A video's own bytes, in ranges. Browsers tell the container by its content."""
    with _library(request) as library:
        whole = library.get(file)[0]
    if whole.kind != "video" or not Path(whole.path).is_file():
        raise HTTPError(404, "it is no video, or it cannot be reached")
    return FileResponse(whole.path, media_type="video/mp4")


@router.get("/v1/library/corrections")
def corrections(request: Request) -> list[dict[str, Any]]:
    """Every caption that a person has corrected or accepted."""
    with _library(request) as library:
        return _records(request, library.corrections())


@router.post("/v1/library/xmp")
def write_xmp(request: Request, full_names: bool = False) -> dict[str, Any]:
    """Write those captions into XMP sidecars."""
    with _library(request) as library:
        paths = [hit.path for hit in library.corrections() if hit.start is None]
        summary = library.write_xmp(paths, full_names=full_names) if paths else JobSummary(0, 0, (), ())
    return {
        "done": summary.done,
        "skipped": summary.skipped,
        "failed": [printable(str(each)) for each in summary.failed],
    }


@contextmanager
def _library(request: Request) -> Iterator[Library]:
    try:
        yield request.app.state.library
    except MediaError as error:
        raise HTTPError(404, error.cause) from None


def _at(hits: list[Hit], time: float | None) -> Hit:
    """Return the shot that is on at a time, or else the whole file."""
    return [hit for hit in hits if hit.start is None or (time is not None and hit.start <= time)][-1]


def _records(request: Request, hits: list[Hit]) -> list[dict[str, Any]]:
    # A name that is not valid UTF-8 is spelled out, as in a CSV, whose readers take it back.
    tokens = request.app.state.tokens
    return [
        hit.to_record() | {"path": as_cell_text(hit.path), "id": hit.id, "token": tokens.of(hit.id)}
        for hit in hits
    ]
