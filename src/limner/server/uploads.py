"""Read request bodies as they arrive, within a size limit. A large file goes to disk, not into memory."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any, BinaryIO, TypeVar

import anyio
from pydantic import BaseModel, ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from limner.environment import limit
from limner.server.errors import HTTPError, invalid_request

T = TypeVar("T")
Body = TypeVar("Body", bound=BaseModel)
_MOST_PARTS = 20
_FIELD_BYTES = 2**14  # This holds the longest prompt, in any script.
SECONDS_OF_SILENCE = 30  # A stalled client must not keep its place in the queue.
_SECONDS_TO_START, _TRICKLE = 0.5, 16 * 2**10  # After that, an upload of fewer bytes a second trickles.


@dataclass(frozen=True)
class Upload:
    """An uploaded file, the client's name for it, and the form's other fields."""

    file: BinaryIO
    name: str | None
    fields: dict[str, str]


class Place:
    """A request's place in the queue, and how its upload is going."""

    def __init__(self) -> None:
        self.received = 0
        self.waiting: anyio.CancelScope | None = None  # is set while the server waits for the client
        self._started = monotonic()

    @property
    def rate(self) -> float:
        return self.received / (monotonic() - self._started + 1e-6)

    @property
    def is_trickling(self) -> bool:
        return (
            self.waiting is not None
            and monotonic() - self._started > _SECONDS_TO_START
            and self.rate < _TRICKLE
        )

    def give_up(self) -> None:
        if self.waiting:
            self.waiting.cancel()


async def unless_abandoned(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Await work for a request whose body has been read, and drop it if the client goes away."""
    task, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise HTTPError(499, "the client has gone")
        return task.result()
    finally:
        task.cancel()
        leaving.cancel()


async def _limited_body(
    request: Request, place: Place, variable: str, default_mib: int
) -> AsyncGenerator[bytes, None]:
    """Yield the body's chunks, up to the size that the environment variable `variable` allows."""
    mib = limit(variable, default_mib)
    too_large = HTTPError(413, f"past the limit of {mib} MiB; start the server with a higher {variable}")
    if int(request.headers.get("content-length", 0)) > mib * 2**20:
        raise too_large
    chunks = request.stream()
    while True:
        try:
            with anyio.move_on_after(SECONDS_OF_SILENCE) as place.waiting:
                chunk = await anext(chunks)
            if place.waiting.cancel_called:
                raise ClientDisconnect
        except StopAsyncIteration:
            return
        except ClientDisconnect:
            raise HTTPError(408, "the upload stopped before its end, or was too slow") from None
        finally:
            place.waiting = None
        place.received += len(chunk)
        if place.received > mib * 2**20:
            raise too_large
        yield chunk


async def receive_json(request: Request, kind: type[Body], place: Place, variable: str, mib: int) -> Body:
    body = b"".join([chunk async for chunk in _limited_body(request, place, variable, mib)])
    try:
        return await asyncio.to_thread(kind.model_validate_json, body or b"{}")
    except ValidationError as error:
        raise invalid_request(error) from None


async def receive_chat(request: Request, kind: type[Body], place: Place) -> Body:
    """Receive the body of one of OpenAI's routes, whose pictures are inside the JSON."""
    return await receive_json(request, kind, place, "LIMNER_MAX_CHAT_MIB", 64)


@asynccontextmanager
async def receive_upload(request: Request, place: Place) -> AsyncIterator[Upload]:
    """Receive the multipart field `file` into a temporary file, which is removed when the block ends."""
    kind, parameters = parse_options_header(request.headers.get("content-type", ""))
    if kind.lower() != b"multipart/form-data" or not parameters.get(b"boundary"):
        raise HTTPError(415, "send the picture or video as the multipart/form-data field `file`")
    body = _limited_body(request, place, "LIMNER_MAX_UPLOAD_MIB", 512)
    parser = _Parser(
        request.headers, body, max_files=_MOST_PARTS, max_fields=_MOST_PARTS, max_part_size=_FIELD_BYTES
    )
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError):
        allowed = f"beside the file it may have {_MOST_PARTS} fields, of {_FIELD_BYTES // 2**10} KiB each"
        raise HTTPError(400, f"the multipart body is malformed or too large; {allowed}") from None
    except OSError:
        raise HTTPError(507, "the server has no room for the upload") from None
    try:
        files = [each for each in form.getlist("file") if isinstance(each, UploadFile)]
        if len(files) != 1:
            raise HTTPError(400, "send one file in each request, as the field `file` with a file name")
        fields = {name: await _as_text(value) for name, value in form.multi_items() if value is not files[0]}
        yield Upload(files[0].file, files[0].filename, fields)
    finally:
        await form.close()


async def _as_text(value: str | UploadFile) -> str:
    """Some clients give plain fields a file name too, which makes Starlette take them for files."""
    if isinstance(value, str):
        return value
    if (value.size or 0) > _FIELD_BYTES:
        raise HTTPError(400, "the form is too large; only the field `file` may hold a file")
    return (await value.read()).decode(errors="replace")


class _Parser(MultiPartParser):
    """Starlette's parser would silently accept a body that is cut short."""

    is_complete = False

    async def parse(self) -> FormData:
        self.stream = self._until_complete(self.stream)
        return await super().parse()

    async def _until_complete(self, chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
        """An error that comes from the stream makes Starlette close the files that it has begun."""
        async for chunk in chunks:
            yield chunk
        if not self.is_complete:
            raise HTTPError(400, "the multipart body is cut short")

    def on_end(self) -> None:
        self.is_complete = True
