"""A library's pictures and videos, for a browser to show."""

import asyncio
import logging
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request
from starlette.responses import FileResponse, Response
from starlette.types import Receive, Scope, Send

from limner.errors import MediaError
from limner.library.hits import moment_at
from limner.media.moments import Moment
from limner.media.previews import read_preview
from limner.media.transcode import Container, transcode
from limner.server.errors import HTTPError
from limner.server.library.records import Id, Time, library_of
from limner.server.uploads import SECONDS_OF_SILENCE, unless_abandoned

log = logging.getLogger(__name__)

router = APIRouter()
_decoding = anyio.CapacityLimiter(4)  # A grid asks for many pictures at once, and each may be large.


@router.get("/v1/library/files/{file}/picture", response_class=Response)
async def picture(
    request: Request, file: Id, at: Time = None, side: Annotated[int, Query(ge=16, le=2048)] = 320
) -> Response:
    """A JPEG of an image, or of the shot of a video at the time `at`."""

    def read() -> bytes:
        with library_of(request) as library:
            hit = moment_at(library.get(file), at)
            span = None if hit.start is None or hit.end is None else (hit.start, hit.end)
            return read_preview(Moment(Path(hit.path), span) if span else hit.path, side)

    await request.receive()  # This is the empty body. What comes next says that the client has gone.
    content = await unless_abandoned(request, anyio.to_thread.run_sync(read, limiter=_decoding))
    return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=60"})


@router.get("/v1/library/files/{file}/video", response_class=Response)
def video(request: Request, file: Id) -> Response:
    """A video's own bytes, in ranges. Browsers tell the container by its content."""
    return FileResponse(_video_path(request, file), media_type="video/mp4")


@router.get("/v1/library/files/{file}/stream", response_class=Response)
def stream(
    request: Request,
    file: Id,
    at: Time = None,
    container: Annotated[Container, Query(alias="format")] = "mp4",
) -> Response:
    """A video from the time `at` on, encoded as it is sent: H.264 and AAC in MP4, or VP8 and Opus in WebM."""
    return _Stream(request, transcode(_video_path(request, file), at or 0, container), f"video/{container}")


def _video_path(request: Request, file: int) -> str:
    with library_of(request) as library:
        whole = library.get(file)[0]
    if whole.kind != "video" or not Path(whole.path).is_file():
        raise HTTPError(404, "it is no video, or it cannot be reached")
    return whole.path


class _Stream(Response):
    """Sends pieces as they are made, and stops the making when the client goes away or stops reading."""

    def __init__(self, request: Request, pieces: Generator[bytes, None, None], media_type: str) -> None:
        super().__init__(media_type=media_type, headers={"Cache-Control": "no-store"})
        del self.headers["Content-Length"]
        self._request, self._pieces, self._has_started = request, pieces, False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._request.receive()  # This is the empty body.
        with self._request.app.state.queue.admit_stream():
            # With one thread, the closing waits for the piece that is being made.
            thread = ThreadPoolExecutor(1)
            try:
                await unless_abandoned(self._request, self._send_all(thread, send))
            except MediaError as error:
                if not self._has_started:
                    raise HTTPError(422, error.cause) from None
                log.warning("%s", error)
            except (HTTPError, TimeoutError):  # The client has gone, or has stopped reading.
                if not self._has_started:
                    raise
            finally:
                await asyncio.wrap_future(thread.submit(self._pieces.close))
                thread.shutdown(wait=False)

    async def _send_all(self, thread: ThreadPoolExecutor, send: Send) -> None:
        """The status waits for the first piece, so that a video which cannot be read has its own."""
        while (piece := await asyncio.wrap_future(thread.submit(next, self._pieces, None))) is not None:
            if piece and not self._has_started:
                self._has_started = True
                await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            if piece:
                async with asyncio.timeout(SECONDS_OF_SILENCE):
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body", "body": b""})
