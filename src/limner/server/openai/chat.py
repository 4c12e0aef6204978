"""OpenAI's chat completions."""

import json
import time
import uuid
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse, Response

from limner.server.openai.answers import (
    Answer,
    Format,
    answer,
    described_body,
    event_stream,
    in_pieces,
    refuse_forced_tool,
)
from limner.server.openai.messages import Message
from limner.server.uploads import receive_chat

router = APIRouter()


class StreamOptions(BaseModel):
    include_usage: bool | None = False


class NamedSchema(BaseModel):
    schema_: dict[str, Any] | None = Field(None, alias="schema")


class ResponseFormat(Format):
    json_schema: NamedSchema | None = None


class ChatRequest(BaseModel):
    """The body of a chat request. Other keys are accepted and have no effect."""

    model: str | None = None
    messages: list[Message] = Field(min_length=1)
    n: int | None = Field(1, ge=1, le=16)
    response_format: ResponseFormat | None = None
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    tool_choice: Any = None

    @property
    def format(self) -> Format:
        given = self.response_format or ResponseFormat()
        return given.model_copy(update={"schema_": (given.json_schema or given).schema_})


@router.post("/v1/chat/completions", openapi_extra=described_body("messages"))
async def complete(request: Request) -> Response:
    """Describe the pictures of the last message that has any, a line for each, or as JSON."""
    with request.app.state.queue.admit() as place:
        chat = await receive_chat(request, ChatRequest, place)
        refuse_forced_tool(chat.tool_choice)
        found = await answer(request, chat.model, chat.messages, chat.format, chat.n or 1)
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": found.model}
    usage = {"prompt_tokens": 0, "completion_tokens": found.words, "total_tokens": found.words}
    if chat.stream:
        with_usage = chat.stream_options is not None and chat.stream_options.include_usage
        head["object"] = "chat.completion.chunk"
        events = [json.dumps(head | chunk) for chunk in _chunks(found, usage if with_usage else None)]
        return event_stream(f"data: {event}" for event in [*events, "[DONE]"])
    choices = []
    for index, text in enumerate(found.texts):
        message = {"role": "assistant", "content": None, "refusal": None, _key(found): text}
        choices.append({"index": index, "message": message, "logprobs": None, "finish_reason": "stop"})
    return JSONResponse(head | {"object": "chat.completion", "choices": choices, "usage": usage})


def _key(found: Answer) -> str:
    return "refusal" if found.is_refusal else "content"


def _chunks(found: Answer, usage: dict[str, int] | None) -> Iterator[dict[str, Any]]:
    for index, text in enumerate(found.texts):
        words = [{_key(found): word} for word in in_pieces(text)]
        for delta in [{"role": "assistant", _key(found): ""}, *words, {}]:
            finish_reason = None if delta else "stop"
            choice = {"index": index, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
            yield {"choices": [choice]} | ({"usage": None} if usage else {})
    if usage:
        yield {"choices": [], "usage": usage}
