"""Save a person's captions, undo that, reattach those that lost their picture, and write them as XMP."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict
from threading import Lock
from typing import Any, TypeVar

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from limner.library.library import Library
from limner.library.records import StaleVersionError
from limner.server.errors import HTTPError
from limner.server.library.records import Id, Record, Time, as_records, library_of, spelled
from limner.server.uploads import Place, receive_json
from limner.text import printable

router = APIRouter()
_writing = Lock()  # The versions in an answer must be those that its own change made.
_exporting = Lock()


class Change(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    at: float | None = Field(None, description="For one shot of a video: a time in it, in seconds.")
    version: int | None = Field(
        None, description="The version that was seen. If it is old, the answer is 409."
    )


class Correction(Change):
    caption: str = Field(max_length=10_000, description="An empty one takes the correction back.")


class Attachment(Change):
    file: int = Field(ge=0, lt=2**63)


Body = TypeVar("Body", bound=Change)


def _described(body: type[Change]) -> dict[str, Any]:
    content = {"application/json": {"schema": body.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


@router.put("/v1/library/files/{file}/caption", openapi_extra=_described(Correction))
async def correct(request: Request, file: Id) -> list[Record]:
    """Save a person's caption. It answers with the file's moments."""
    given = await _receive(request, Correction)
    return await _change(
        request,
        file,
        lambda library: library.correct(file, given.caption, at=given.at, version=given.version),
    )


@router.post("/v1/library/files/{file}/undo", openapi_extra=_described(Change))
async def undo(request: Request, file: Id) -> list[Record]:
    """Put back what stood before the last change. It answers with the file's moments."""
    given = await _receive(request, Change)
    return await _change(
        request, file, lambda library: library.undo(file, at=given.at, version=given.version)
    )


@router.get("/v1/library/files/{file}/history")
def history(request: Request, file: Id, at: Time = None) -> Record:
    """All of a person's words for the file or the shot, newest first."""
    with library_of(request) as library:
        revisions = list(map(asdict, library.history(file, at=at)))
        return {"can_undo": library.can_undo(file, at=at), "revisions": revisions}


@router.get("/v1/library/corrections")
def corrections(request: Request) -> list[Record]:
    """Every caption that a person has corrected or accepted."""
    with library_of(request) as library:
        return as_records(request, library.corrections())


@router.get("/v1/library/unattached")
def unattached(request: Request) -> list[Record]:
    """The corrections whose picture is gone or in doubt, each with the likeliest file as its `suggestion`."""
    with library_of(request) as library:
        return [
            asdict(each)
            | {"path": each.path and spelled(each.path)}
            | {"suggestion": each.suggestion and as_records(request, [each.suggestion])[0]}
            for each in library.unattached()
        ]


@router.get("/v1/library/unattached/{correction}/picture", response_class=Response)
def former_picture(request: Request, correction: Id) -> Response:
    """A small JPEG of what it was written for."""
    with library_of(request) as library:
        if (content := library.unattached_picture(correction)) is None:
            raise HTTPError(404, "the library kept no picture of it")
    return Response(content, media_type="image/jpeg")


@router.post("/v1/library/unattached/{correction}/attach", openapi_extra=_described(Attachment))
async def attach(request: Request, correction: Id) -> list[Record]:
    """Give it to a file or a shot, whose undo takes it off again. It answers with the file's moments."""
    given = await _receive(request, Attachment)
    return await _change(
        request,
        given.file,
        lambda library: library.reattach(correction, given.file, at=given.at, version=given.version),
    )


@router.post("/v1/library/unattached/{correction}/discard")
def discard(request: Request, correction: Id) -> Record:
    """Take it off the list."""
    with library_of(request) as library:
        library.discard(correction)
    return {"id": correction}


@router.post("/v1/library/unattached/{correction}/restore")
def restore(request: Request, correction: Id) -> Record:
    """Put one that was discarded on the list again."""
    with library_of(request) as library:
        library.restore(correction)
    return {"id": correction}


@router.post("/v1/library/xmp")
def write_xmp(request: Request, full_names: bool = False, replace: bool = False) -> Record:
    """Write the corrections into XMP sidecars. `files` says what became of each, and why."""
    with _exporting, library_of(request) as library:
        summary = library.write_xmp(corrected=True, full_names=full_names, replace=replace)
    return {
        "done": summary.done,
        "skipped": summary.skipped,
        "failed": [printable(str(each)) for each in summary.failed],
        "files": [
            {"path": spelled(path), "status": status, "reason": printable(reason)}
            for path, status, reason in summary.outcomes
        ],
    }


async def _receive(request: Request, body: type[Body]) -> Body:
    return await receive_json(request, body, Place(), "LIMNER_MAX_CORRECTION_MIB", 1)


async def _change(request: Request, file: int, write: Callable[[Library], object]) -> list[Record]:
    """A write that was based on an old version is refused, with the file's moments as they are now."""

    def change() -> list[Record]:
        with _writing, library_of(request) as library:
            try:
                write(library)
            except StaleVersionError:
                now = {"moments": as_records(request, library.get(file))}
                raise HTTPError(409, "the caption was changed elsewhere in the meantime", more=now) from None
            return as_records(request, library.get(file))

    return await asyncio.to_thread(change)
