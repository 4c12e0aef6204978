"""The messages of a request, as both the chat and the Responses API write them, and the files in them."""

import base64
from collections.abc import Sequence
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import BaseModel, BeforeValidator

from limner.server.errors import HTTPError

MOST_FILES = 16
_LONGEST_PROMPT = 4000
_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
_FETCHES_NOTHING = "this server fetches nothing; send the picture itself, as a base64 data: URL"


class Link(BaseModel):
    url: str


class File(BaseModel):
    file_data: str | None = None
    file_id: str | None = None
    file_url: str | None = None


_AnyLink = Annotated[Link, BeforeValidator(lambda given: {"url": given} if isinstance(given, str) else given)]


class Part(File):
    """The Responses API puts a file's keys in the part itself, and the chat API puts them under `file`."""

    type: str
    text: str | None = None
    image_url: _AnyLink | None = None
    video_url: _AnyLink | None = None
    file: File | None = None

    @property
    def url(self) -> str | None:
        """Where its picture or video is, if it has one. An id is a place too, which `decode` refuses."""
        link, file = self.image_url or self.video_url, self.file or self
        if file.file_data and not file.file_data.lower().startswith("data:"):
            return f"data:;base64,{file.file_data}"
        return link.url if link else file.file_data or file.file_url or file.file_id


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class Message(BaseModel):
    role: str
    content: Annotated[list[Part], BeforeValidator(_as_parts)] = []


def files_in(messages: Sequence[Message]) -> list[bytes]:
    """Return the files of the last message that has any. Text alone has none."""
    for message in reversed(messages):
        if urls := [part.url for part in message.content if part.url is not None]:
            if len(urls) > MOST_FILES:
                raise HTTPError(400, f"a message may hold at most {MOST_FILES} pictures")
            return list(map(decode, urls))
        # A picture in a shape that is not read must not be passed over, as if only text had been sent.
        if message.role == "user" and (
            odd := [each for each in message.content if each.type not in _TEXT_TYPES]
        ):
            raise HTTPError(
                400,
                f"the part of type {odd[0].type!r:.40} holds no picture; send one as image_url, a data: URL",
            )
    return []


def decode(url: str) -> bytes:
    head, _, content = url.partition(",")
    if not (head.lower().startswith("data:") and head.lower().endswith(";base64")):
        raise HTTPError(400, _FETCHES_NOTHING)
    try:
        return base64.b64decode("".join(unquote(content).split()), validate=True)
    except ValueError:
        raise HTTPError(400, "the data: URL is not valid base64") from None


def prompt_of(messages: Sequence[Message]) -> str | None:
    """Join the system messages and the last user message into one prompt."""
    last = [message for message in messages if message.role == "user"][-1:]
    instructions = [message for message in messages if message.role in ("system", "developer")] + last
    prompt = "\n".join(part.text for message in instructions for part in message.content if part.text)
    if len(prompt) > _LONGEST_PROMPT:
        raise HTTPError(400, f"the prompt is longer than {_LONGEST_PROMPT:,} characters")
    return prompt if prompt.strip() else None
