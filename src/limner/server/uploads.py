"""Read request bodies as they arrive, within a size limit. A large file goes to disk, not into memory."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from typing import BinaryIO

import anyio
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from limner.environment import limit
from limner.server.errors import HTTPError

_MAX_FORM_BYTES = 2**16  # This bounds all the headers and fields of a form together, but not its file.
_SECONDS_OF_SILENCE = 30  # A stalled client must not keep its place in the queue.


@dataclass(frozen=True)
class Upload:
    """An uploaded file, the client's name for it, and the form's other fields."""

    file: BinaryIO
    name: str | None
    fields: dict[str, str]


async def limited_body(request: Request, variable: str, default_mib: int) -> AsyncGenerator[bytes, None]:
    """Yield the body's chunks, up to the size that the environment variable `variable` allows."""
    mib = limit(variable, default_mib)
    too_large = HTTPError(413, f"past the limit of {mib} MiB; start the server with a higher {variable}")
    if int(request.headers.get("content-length", 0)) > mib * 2**20:
        raise too_large
    chunks = request.stream()
    received = 0
    while True:
        try:
            with anyio.fail_after(_SECONDS_OF_SILENCE):
                chunk = await anext(chunks)
        except StopAsyncIteration:
            return
        except (TimeoutError, ClientDisconnect):
            raise HTTPError(408, "the upload stopped before its end") from None
        if (received := received + len(chunk)) > mib * 2**20:
            raise too_large
        yield chunk


@asynccontextmanager
async def receive_upload(request: Request) -> AsyncIterator[Upload]:
    """Receive the multipart field `file` into a temporary file, which is removed when the block ends."""
    kind, parameters = parse_options_header(request.headers.get("content-type", ""))
    if kind.lower() != b"multipart/form-data" or not parameters.get(b"boundary"):
        raise HTTPError(415, "send the picture or video as the multipart/form-data field `file`")
    body = limited_body(request, "LIMNER_MAX_UPLOAD_MIB", 512)
    with closing(_OneFileParser(request.headers, body)) as parser:
        try:
            form = await parser.parse()
        except (MultiPartException, FormParserError):
            raise HTTPError(400, "the multipart body is malformed") from None
        except OSError:
            raise HTTPError(507, "the server has no room for the upload", name=parser.filename) from None
        if not parser.is_complete:
            raise HTTPError(400, "the multipart body is cut short", name=parser.filename)
        if parser.upload is None:
            raise HTTPError(400, "send the picture or video as the field `file`, with a file name")
        fields = {name: value for name, value in form.multi_items() if name and isinstance(value, str)}
        yield Upload(parser.upload.file, parser.filename, fields)


class _OneFileParser(MultiPartParser):
    """Starlette's parser, limited to one file and a small form.

    Starlette alone bounds each field but not their total, and accepts a body that is cut short.
    """

    upload: UploadFile | None = None
    filename: str | None = None
    is_complete = False
    _form_bytes = 0

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._count(end - start)
        super().on_header_field(data, start, end)

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._count(end - start)
        super().on_header_value(data, start, end)

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        part = self._current_part
        if part.file and part.field_name != "file":  # Some clients give a file name to plain fields too.
            part.file.file.close()
            part.file = None
        elif part.file:
            if self.upload:
                raise HTTPError(400, "send one file in each request")
            self.upload = part.file
            self.filename = part.file.filename

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._current_part.file is None:
            self._count(end - start)
        super().on_part_data(data, start, end)

    def on_end(self) -> None:
        self.is_complete = True

    def close(self) -> None:
        if self.upload:
            with suppress(OSError):  # Closing flushes the file, which fails on a full disk.
                self.upload.file.close()

    def _count(self, size: int) -> None:
        self._form_bytes += size
        if self._form_bytes > _MAX_FORM_BYTES:
            raise HTTPError(400, "the form is too large; only the field `file` may hold a file")
