"""OpenAI's chat and model routes, so that tools made for it can use Limner."""

import asyncio
import base64
import json
import re
import time
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse, Response

from limner.errors import MediaError
from limner.options import CaptionOptions
from limner.server.errors import HTTPError
from limner.server.queue import RequestQueue
from limner.server.uploads import receive_json, unless_abandoned

router = APIRouter()

_MAX_FILES = 16
_STARTED = int(time.time())


class Link(BaseModel):
    url: str


class Part(BaseModel):
    type: str
    text: str = ""
    image_url: Link | str | None = None
    video_url: Link | str | None = None


class Message(BaseModel):
    role: str
    content: str | list[Part] | None = None

    @property
    def parts(self) -> list[Part]:
        return [Part(type="text", text=self.content)] if isinstance(self.content, str) else self.content or []


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """The body of a chat request. Other keys are accepted and have no effect."""

    model: str | None = None
    messages: list[Message]
    n: int | None = Field(1, ge=1, le=16)
    stream: bool | None = False
    stream_options: StreamOptions | None = None


_SCHEMA = {"type": "object", "required": ["messages"], "description": "OpenAI's shape, with data: URLs."}
_BODY = {"required": True, "content": {"application/json": {"schema": _SCHEMA}}}


@router.post("/v1/chat/completions", openapi_extra={"requestBody": _BODY})
async def complete(request: Request) -> Response:
    """Describe the pictures of the last message that has any, a line for each."""
    queue: RequestQueue = request.app.state.queue
    with queue.admit() as place:
        chat = await receive_json(request, ChatRequest, place, "LIMNER_MAX_CHAT_MIB", 64)
        files = await asyncio.to_thread(_files_in, chat)
        captioner = queue.captioner(chat.model)
        options = CaptionOptions(
            count=chat.n or 1, prompt=_prompt(chat) if captioner.models.takes_prompts else None
        )
        try:
            captions = [
                await unless_abandoned(request, queue.caption(captioner, file, options)) for file in files
            ]
        except MediaError as error:
            raise HTTPError(400, error.cause) from None
    ranked = [[each.text, *(other.text for other in each.alternatives)] for each in captions]
    texts = ["\n".join(each[index % len(each)] for each in ranked) for index in range(options.count)]
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": captions[0].model}
    words = sum(len(text.split()) for text in texts)
    usage = {"prompt_tokens": 0, "completion_tokens": words, "total_tokens": words}
    if chat.stream:
        with_usage = chat.stream_options is not None and chat.stream_options.include_usage
        head["object"] = "chat.completion.chunk"
        events = [json.dumps(head | chunk) for chunk in _chunks(texts, usage if with_usage else None)]
        content = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
        return Response(content, media_type="text/event-stream")
    choices = []
    for index, text in enumerate(texts):
        message = {"role": "assistant", "content": text, "refusal": None}
        choices.append({"index": index, "message": message, "logprobs": None, "finish_reason": "stop"})
    return JSONResponse(head | {"object": "chat.completion", "choices": choices, "usage": usage})


@router.get("/v1/models")
async def list_models(request: Request) -> dict[str, Any]:
    return {"object": "list", "data": [_model(name) for name in request.app.state.queue.captioners if name]}


@router.get("/v1/models/{name:path}")
async def show_model(request: Request, name: str) -> dict[str, Any]:
    request.app.state.queue.captioner(name)
    return _model(name)


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": _STARTED, "owned_by": "limner"}


def _files_in(chat: ChatRequest) -> list[bytes]:
    """Return the files of the last message that has any."""
    for message in reversed(chat.messages):
        if links := [link for part in message.parts for link in (part.image_url, part.video_url) if link]:
            if len(links) > _MAX_FILES:
                raise HTTPError(400, f"a message may hold at most {_MAX_FILES} pictures")
            return [_decode(link if isinstance(link, str) else link.url) for link in links]
    raise HTTPError(400, "no message holds a picture; add an image_url part with a data: URL")


def _decode(url: str) -> bytes:
    head, _, content = url.partition(",")
    if not (head.lower().startswith("data:") and head.lower().endswith(";base64")):
        raise HTTPError(400, "this server fetches nothing; send the picture itself, as a base64 data: URL")
    try:
        return base64.b64decode("".join(unquote(content).split()), validate=True)
    except ValueError:
        raise HTTPError(400, "the data: URL is not valid base64") from None


def _prompt(chat: ChatRequest) -> str | None:
    """Join the system messages and the last user message into one prompt."""
    last = [message for message in chat.messages if message.role == "user"][-1:]
    instructions = [message for message in chat.messages if message.role in ("system", "developer")] + last
    prompt = "\n".join(part.text for message in instructions for part in message.parts if part.text)
    if len(prompt) > 4000:
        raise HTTPError(400, "the prompt is longer than 4,000 characters")
    return prompt if prompt.strip() else None


def _chunks(texts: list[str], usage: dict[str, int] | None) -> Iterator[dict[str, Any]]:
    """Split finished captions into stream chunks. Beam search is sure of no word until it ends."""
    for index, text in enumerate(texts):
        words = [{"content": word} for word in re.findall(r"\s*\S+", text)]
        for delta in [{"role": "assistant", "content": ""}, *words, {}]:
            finish_reason = None if delta else "stop"
            choice = {"index": index, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
            yield {"choices": [choice]} | ({"usage": None} if usage else {})
    if usage:
        yield {"choices": [], "usage": usage}
