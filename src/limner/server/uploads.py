"""Read request bodies as they arrive, within a limit. A file goes to disk, never whole into memory."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import anyio
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect, Request

from limner.environment import limit
from limner.server.failures import Refusal

_MOST_BESIDE_THE_FILE = 2**16  # bytes of headers and fields
_SECONDS_OF_SILENCE = 30  # a stalled client must not keep its place in the queue


@dataclass
class Upload:
    path: Path  # the client's name for the file plays no part in it
    name: str | None = None
    fields: dict[str, str] = field(default_factory=dict)


async def limited_body(request: Request, variable: str, default_mib: int) -> AsyncIterator[bytes]:
    mib, received, chunks = limit(variable, default_mib), 0, request.stream()
    too_large = Refusal(413, f"past the limit of {mib} MiB; start the server with a higher {variable}")
    if int(request.headers.get("content-length", 0)) > mib * 2**20:
        raise too_large
    while True:
        try:
            with anyio.fail_after(_SECONDS_OF_SILENCE):
                chunk = await anext(chunks)
        except StopAsyncIteration:
            return
        except (TimeoutError, ClientDisconnect):
            raise Refusal(408, "the upload stopped before its end") from None
        if (received := received + len(chunk)) > mib * 2**20:
            raise too_large
        yield chunk


@asynccontextmanager
async def receive_upload(request: Request) -> AsyncIterator[Upload]:
    """The multipart field `file`, which is removed when the block ends."""
    kind, parameters = parse_options_header(request.headers.get("content-type", ""))
    if kind.lower() != b"multipart/form-data" or not parameters.get(b"boundary"):
        raise Refusal(415, "send the picture or video as the multipart/form-data field `file`")
    with tempfile.TemporaryDirectory(prefix="limner-upload-", ignore_cleanup_errors=True) as folder:
        upload = Upload(Path(folder) / "upload")
        try:
            with upload.path.open("wb") as file:
                form = _Form(upload, file, parameters[b"boundary"])
                async for chunk in limited_body(request, "LIMNER_MAX_UPLOAD_MIB", 512):
                    form.parser.write(chunk)
        except FormParserError:
            raise Refusal(400, "the multipart body is malformed") from None
        except OSError:
            raise Refusal(507, "the server has no room for the upload", name=upload.name) from None
        if not form.is_complete:
            raise Refusal(400, "the multipart body is cut short", name=upload.name)
        if upload.name is None:
            raise Refusal(400, "send the picture or video as the field `file`, with a file name")
        yield upload


class _Form:
    """Sorts the parser's pieces into the file and the fields."""

    def __init__(self, upload: Upload, file: BinaryIO, boundary: bytes) -> None:
        self._upload, self._file, self._room = upload, file, _MOST_BESIDE_THE_FILE
        self._header, self._value = bytearray(), bytearray()
        self._field: str | None = ""  # None: the file
        self.is_complete = False
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._keep(self._header, data[start:end]),
                "on_header_value": lambda data, start, end: self._keep(self._value, data[start:end]),
                "on_header_end": self._end_header,
                "on_part_data": lambda data, start, end: self._add(data[start:end]),
                "on_part_end": self._end_part,
                "on_end": lambda: setattr(self, "is_complete", True),
            },
        )

    def _keep(self, buffer: bytearray, piece: bytes) -> None:
        self._room -= len(piece)
        if self._room < 0:
            raise Refusal(400, "the form is too large; only the field `file` may hold a file")
        buffer += piece

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            named = parse_options_header(bytes(self._value))[1]
            self._field = named.get(b"name", b"").decode(errors="replace")
            if self._field == "file" and b"filename" in named:
                if self._upload.name is not None:
                    raise Refusal(400, "send one file in each request")
                self._field, self._upload.name = None, named[b"filename"].decode(errors="replace")
        self._header.clear()
        self._value.clear()

    def _add(self, piece: bytes) -> None:
        if self._field is None:
            self._file.write(piece)
        else:
            self._keep(self._value, piece)

    def _end_part(self) -> None:
        if self._field:
            self._upload.fields[self._field] = self._value.decode(errors="replace")
        self._field = ""
        self._value.clear()
