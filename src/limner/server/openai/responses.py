"""OpenAI's Responses API. Nothing is stored, so each request stands alone."""

import json
import time
import uuid
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, BeforeValidator, Field
from starlette.responses import JSONResponse, Response

from limner.server.errors import HTTPError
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
Json = dict[str, Any]


class Item(Message):
    """An item of the input. Those that are no messages, such as a tool's call, have no role."""

    role: str = ""
    type: str | None = None


class TextSettings(BaseModel):
    format: Format | None = None


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class ResponsesRequest(BaseModel):
    """The body of a request. Other keys are accepted and have no effect."""

    model: str | None = None
    input: Annotated[list[Item], BeforeValidator(_as_items), Field(min_length=1)]
    instructions: str | None = None
    text: TextSettings | None = None
    stream: bool | None = False
    previous_response_id: str | None = None
    conversation: Any = None
    tool_choice: Any = None
    metadata: dict[str, str] | None = None

    @property
    def format(self) -> Format:
        return (self.text and self.text.format) or Format()

    @property
    def messages(self) -> list[Message]:
        return [Message.model_validate({"role": "system", "content": self.instructions}), *self.input]


@router.post("/v1/responses", openapi_extra=described_body("input"))
async def respond(request: Request) -> Response:
    """Describe the pictures of the last message that has any, a line for each, or as JSON."""
    with request.app.state.queue.admit() as place:
        asked = await receive_chat(request, ResponsesRequest, place)
        _check_input(asked)
        found = await answer(request, asked.model, asked.messages, asked.format)
    response = _response(asked, found)
    if not asked.stream:
        return JSONResponse(response)
    return event_stream(
        f"event: {kind}\ndata: {json.dumps({'type': kind, 'sequence_number': number} | content)}"
        for number, (kind, content) in enumerate(_events(response))
    )


def _check_input(asked: ResponsesRequest) -> None:
    refuse_forced_tool(asked.tool_choice)
    if any(each.type in ("input_image", "input_file") for each in asked.input):
        raise HTTPError(400, 'a picture belongs in a message: {"role": "user", "content": [the picture]}')
    has_file = any(part.url is not None for item in asked.input for part in item.content)
    if (asked.previous_response_id or asked.conversation) and not has_file:
        raise HTTPError(400, "this server keeps no earlier responses; send the picture again")


def _response(asked: ResponsesRequest, found: Answer) -> Json:
    [text], now = found.texts, int(time.time())
    part: Json = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "status": "completed"}
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": now,
        "completed_at": now,
        "status": "completed",
        "model": found.model,
        "output": [
            message | {"content": [{"type": "refusal", "refusal": text} if found.is_refusal else part]}
        ],
        "usage": {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": found.words,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": found.words,
        },
        "instructions": asked.instructions,
        "metadata": asked.metadata or {},
        "text": {"format": asked.format.model_dump(by_alias=True, exclude_none=True)},
        "store": False,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": False,
    } | dict.fromkeys(["error", "incomplete_details", "previous_response_id", "temperature", "top_p"])


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    """Tell a finished response as the events that would have built it."""
    [message] = response["output"]
    [part] = message["content"]
    key, more = ("refusal", {}) if part["type"] == "refusal" else ("text", {"logprobs": list[Json]()})
    place = {"item_id": message["id"], "output_index": 0, "content_index": 0}
    begun: Json = response | {"status": "in_progress", "completed_at": None, "output": [], "usage": None}
    yield "response.created", {"response": begun}
    yield "response.in_progress", {"response": begun}
    empty = message | {"status": "in_progress", "content": []}
    yield "response.output_item.added", {"output_index": 0, "item": empty}
    yield "response.content_part.added", place | {"part": part | {key: ""}}
    for piece in in_pieces(part[key]):
        yield f"response.{part['type']}.delta", place | {"delta": piece} | more
    yield f"response.{part['type']}.done", place | {key: part[key]} | more
    yield "response.content_part.done", place | {"part": part}
    yield "response.output_item.done", {"output_index": 0, "item": message}
    yield "response.completed", {"response": response}
